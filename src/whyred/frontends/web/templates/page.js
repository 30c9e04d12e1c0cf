function addCopyButtons() {
  for (const box of document.querySelectorAll(".copy:not(:has(button))")) {
    const text = box.querySelector("pre"), button = document.createElement("button");
    button.textContent = "Copy";
    button.ariaLive = "polite";
    button.onclick = async () => {
      try {
        await navigator.clipboard.writeText(text.textContent);
        button.textContent = "Copied";
      } catch { // Plain HTTP has no clipboard, and a copied selection loses its carriage returns.
        getSelection().selectAllChildren(text);
        document.oncopy = (event) => {
          event.clipboardData.setData("text/plain", text.textContent);
          event.preventDefault();
        };
        button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
        document.oncopy = null;
      }
    };
    box.append(button);
  }
}

// Keep a wall display current. The filter stays as it is, since somebody may be typing in it.
async function refresh() {
  if (document.hidden) return;
  const address = location.origin + location.pathname + location.search;
  const reply = await fetch(address, { headers: { Accept: "application/xhtml+xml" } }).catch(() => null);
  const stale = document.querySelector("#stale");
  const why = reply?.status === 401 ? "You are signed out" : "The server does not answer";
  stale.hidden = Boolean(reply?.ok);
  stale.textContent = `${why}, so this page is out of date.`;
  if (!reply?.ok) return;
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  const hasGrids = [document, fresh].every((each) => each.querySelector("#grid"));
  for (const part of hasGrids ? ["#standing", "#grid"] : ["main"]) {
    replace(document.querySelector(part), fresh.querySelector(part));
  }
  addCopyButtons();
}

// Carry over the sideways scroll, the open details, and the link that has the focus.
function replace(old, fresh) {
  const focused = old.contains(document.activeElement) && document.activeElement;
  const same = (root) => [...root.querySelectorAll("a")].filter((each) => each.href === focused.href);
  const place = focused ? same(old).indexOf(focused) : -1;
  const scrolled = old.querySelector(".grid")?.parentElement.scrollLeft;
  if (old.querySelector("details[open]")) fresh.querySelector("details")?.setAttribute("open", "");
  old.replaceWith(fresh);
  if (place >= 0) same(fresh)[place]?.focus({ preventScroll: true });
  fresh.querySelector(".grid")?.parentElement.scrollTo(scrolled, 0);
}

addCopyButtons();
if (document.querySelector("#stale")) setInterval(refresh, 60_000);
