// The transcript. Everything that comes from a call is set as text, never as markup.
export const $ = (id) => document.getElementById(id);

export function element(tag, textContent, className = "") {
  return Object.assign(document.createElement(tag), { textContent, className });
}

export function status(text, isProblem = false) {
  Object.assign($("status"), { textContent: text, className: isProblem ? "problem" : "" });
}

export function line(kind, text = "") {
  const item = $("log").appendChild(element("li", "", kind));
  if ($("log").children.length > 500) $("log").firstElementChild.remove();
  extend(item, text);
  return item;
}

export function extend(item, text) {
  item.textContent += text;
  $("log").scrollTop = $("log").scrollHeight;
}
