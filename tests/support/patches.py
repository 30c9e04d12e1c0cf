"""Read the patch in a diagnosis's JSON."""


def added(answer):
    lines = answer["fix"]["diff"].splitlines()
    return [
        line[1:].strip() for line in lines if line[:1] == "+" and line[:3] != "+++" and line[1:]
    ]
