// Putting the server's HTML into the page, and starting its trends and forms.
export function activate(root) {
  for (const element of root.querySelectorAll("[data-trend], form[data-auto~=load]")) {
    if (element.started) continue;
    element.started = true;
    if (element.matches("form")) element.requestSubmit();
    else import("./trend.js").then(({ Trend }) => new Trend(element));
  }
}

// On a phone, a table of the class `stacked` has no header row, so each cell but a row's first says what it is.
export function labelCells(root) {
  for (const table of root.querySelectorAll("table.stacked")) {
    const headings = [...(table.tHead?.rows[0].cells ?? [])].flatMap((cell) => [cell.querySelector(".visually-hidden") ? "" : cell.textContent.trim(), ...Array(cell.colSpan - 1).fill("")]);
    for (const row of table.querySelectorAll(":scope > :not(thead) > tr")) {
      let column = 0;
      for (const cell of row.cells) {
        if (["", "–"].includes(cell.textContent.trim()) && !cell.querySelector("input, select, svg, [style]")) cell.dataset.blank = "";
        else if (column && cell.colSpan === 1 && headings[column]) cell.dataset.label = headings[column];
        column += cell.colSpan;
      }
    }
  }
}

// Changes only what differs, so that focus, scrolling, open details and a click under way all survive.
export function updateHtml(element, html) {
  const parsed = document.createElement("template");
  parsed.innerHTML = html;
  labelCells(parsed.content);
  mergeChildren(element, parsed.content);
  activate(element);
}

const keyOf = (node) => node.nodeName + "#" + (node.getAttribute?.("id") ?? "");

function mergeChildren(old, fresh) {
  const unmatched = new Map();
  for (const node of old.childNodes) unmatched.has(keyOf(node)) ? unmatched.get(keyOf(node)).push(node) : unmatched.set(keyOf(node), [node]);
  const pairs = [...fresh.childNodes].map((node) => [unmatched.get(keyOf(node))?.shift(), node]);
  for (const node of [...unmatched.values()].flat()) node.remove();
  let next = old.firstChild;
  for (const [kept, node] of pairs) {
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? node, next);
    if (kept) merge(kept, node);
  }
}

function merge(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  if (old.matches("[data-trend]") && ["trend", "start", "end"].every((key) => old.dataset[key] === fresh.dataset[key])) return;
  if (old.matches("[data-trend]")) return old.replaceWith(fresh);
  for (const name of old.getAttributeNames()) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  mergeChildren(old, fresh);
}
