// The transcript. Everything that comes from a call is set as text, never as markup.
const MOST_LINES = 500;

export const $ = (id) => document.getElementById(id);

export function element(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

export function status(text, isProblem = false) {
  Object.assign($("status"), { textContent: text, className: isProblem ? "problem" : "" });
}

// The transcript follows new text, unless the reader has scrolled back.
function following(change) {
  const log = $("log"), wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 80;
  change();
  if (wasAtEnd) log.scrollTop = log.scrollHeight;
}

export function line(kind, text = "") {
  const item = element("p", "", kind);
  item.append(element("span", text));
  following(() => $("log").append(item));
  if ($("log").children.length > MOST_LINES) $("log").firstElementChild.remove();
  return item;
}

export const extend = (item, text) => following(() => { item.firstChild.textContent += text; });
export const annotate = (item, text) => following(() => item?.append(element("small", text)));

new ResizeObserver(() => { $("log").scrollTop = $("log").scrollHeight; }).observe($("log"));
