"use strict";
// Changes what is on screen into a fresh copy, and keeps the reader's selection, focus and place.

// A length of time in a sentence. Without the words around it, 500m would pass for one, and it is half a cpu.
const LENGTH_OF_TIME = /(?<=\b(?:for|in|after) )(?:[\d.]+[dhms]\b ?)+|(?:[\d.]+[dhms] )+(?=ago)/g;
const FIGURES = /(?:[\d.,]+[dhms]? ?)+/g;

// A node's children by their ids or keys, or else by their kind and their number among those. Line breaks do not count.
function keyed(node) {
  const [children, counts] = [new Map(), {}];
  for (const child of [...node.childNodes]) {
    const kind = child.id || child.dataset?.key || `${child.nodeName}.${child.classList?.[0] ?? ""}`;
    if (child.data === "\n" && node.matches("section, tbody, ol")) child.remove();
    else children.set(`${kind} ${(counts[kind] = (counts[kind] ?? 0) + 1)}`, child);
  }
  return children;
}

function isSelected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

// Selected text does not tick. Any other change replaces only the characters that differ.
function morphText(old, text) {
  const before = old.data;
  const ticking = old.parentElement.closest(".ticks") ? FIGURES : LENGTH_OF_TIME;
  if (before === text || (isSelected(old) && before.replace(ticking, "") === text.replace(ticking, ""))) return;
  const shortest = Math.min(before.length, text.length);
  let [head, tail] = [0, 0];
  while (head < shortest && before[head] === text[head]) head++;
  while (head + tail < shortest && before.at(-1 - tail) === text.at(-1 - tail)) tail++;
  old.replaceData(head, before.length - head - tail, text.slice(head, text.length - tail));
}

function morph(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) return morphText(old, fresh.data);
  if (old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  const [before, after] = [keyed(old), keyed(fresh)];
  for (const [key, child] of before) if (!after.has(key)) child.remove();
  let next = old.firstChild;
  for (const [key, child] of after) {
    const twin = before.get(key);
    if (twin) morph(twin, child);
    // A node that is moved loses its selection and focus, so the others are moved around it.
    const isHeld = twin && (isSelected(twin) || twin.contains(document.activeElement));
    const isAhead = isHeld && next?.compareDocumentPosition(twin) & Node.DOCUMENT_POSITION_FOLLOWING;
    if (twin === next || isAhead) next = twin.nextSibling;
    else old.insertBefore(twin ?? child, next);
  }
}

// What the reader is looking at: the selection if it is on screen, or else all that is there.
function landmarks() {
  const isOnScreen = (node) => {
    const { top, bottom } = node.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  };
  const blocks = [...document.querySelectorAll("main :is(h2, h3, p, li, tr, summary, .rooms > div)")].filter(isOnScreen);
  const selected = blocks.filter(isSelected);
  return selected.length ? selected : blocks;
}

// Makes a change, and then scrolls by as much as most of what was on screen has moved.
function keepingPlace(change) {
  const tops = new Map((scrollY ? landmarks() : []).map((node) => [node, node.getBoundingClientRect().top]));
  change();
  const moves = [...tops].filter(([node]) => node.isConnected).map(([node, top]) => node.getBoundingClientRect().top - top);
  if (moves.length) scrollBy(0, moves.sort((a, b) => a - b)[moves.length >> 1]);
}
