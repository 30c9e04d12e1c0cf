"""Build the JSON reports of Jest and Vitest."""

import json

FILE = "/home/runner/work/shop/shop/src/cart.test.js"


ERROR = f"TypeError: no reply\n    at {FILE}:6:43\n    at run (/x/node_modules/r/index.js:3:1)"


def case(status="passed", title="adds", blocks=("cart", "total"), errors=(), **more):
    found = {"ancestorTitles": blocks, "title": title, "status": status, "duration": 250}
    return found | {"failureMessages": errors} | more


def file(*cases, name=FILE, message="", failed=False):
    failed = failed or message or any(each["status"] == "failed" for each in cases)
    status = "failed" if failed else "passed"
    return {"assertionResults": cases, "name": name, "message": message, "status": status}


def of_vitest(*files, **more):
    success = all(each["status"] == "passed" for each in files)
    totals = {"numTotalTestSuites": len(files), "success": success}
    return json.dumps(totals | more | {"testResults": files}, indent=1)


def of_jest(*files, **more):
    return of_vitest(*files, numRuntimeErrorTestSuites=0, **more)
