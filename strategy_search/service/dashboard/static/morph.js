// Changes only the nodes that differ, so the reader keeps their selection, focus and scrolling.
const alike = (shown, fresh) => shown.nodeName === fresh.nodeName && shown.id === fresh.id;

/** A form belongs to the reader. To have one replaced, the server gives it another id. */
export function morph(shown, fresh) {
  if (shown instanceof CharacterData) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
  } else if (shown.matches(".chart")) {
    shown.dataset.chart = fresh.dataset.chart;
  } else if (!shown.matches("form")) {
    morphAttributes(shown, fresh);
    morphChildren(shown, fresh);
  }
}

function morphAttributes(shown, fresh) {
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
}

function morphChildren(shown, fresh) {
  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...shown.children]) if (child.id && !wanted.has(child.id)) child.remove();
  const waiting = [...shown.childNodes];
  for (const child of [...fresh.childNodes]) {
    // A node without an id is not looked for beyond the next one that has one.
    const place = waiting.findIndex((old) => alike(old, child) || (old.id && !child.id));
    if (place >= 0 && alike(waiting[place], child)) {
      waiting.splice(0, place).forEach((old) => old.remove());
      morph(waiting.shift(), child);
    } else {
      shown.insertBefore(child, waiting[0] ?? null);
    }
  }
  waiting.forEach((old) => old.remove());
}
