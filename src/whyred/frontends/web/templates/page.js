function addCopyButtons() {
  for (const box of document.querySelectorAll(".copy")) {
    const text = box.querySelector("pre"), button = document.createElement("button");
    button.textContent = "Copy";
    button.ariaLive = "polite";
    button.onclick = async () => {
      try {
        await navigator.clipboard.writeText(text.textContent);
        button.textContent = "Copied";
      } catch { // Plain HTTP has no clipboard.
        getSelection().selectAllChildren(text);
        button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
      }
    };
    box.append(button);
  }
}

// Keep a wall display current, but leave the page alone while it has the focus.
async function refresh() {
  const main = document.querySelector("main");
  if (document.hidden || main.contains(document.activeElement)) return;
  const reply = await fetch(location.origin + location.pathname + location.search).catch(() => null);
  document.querySelector("#stale").hidden = Boolean(reply?.ok);
  if (!reply?.ok) return;
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  main.replaceWith(fresh.querySelector("main"));
  addCopyButtons();
}

addCopyButtons();
if (document.querySelector("#stale")) setInterval(refresh, 60_000);
