// The 3-D view is one module, joined from the files that _canvas.py lists. This is the first.

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children); // a string becomes text, never HTML
  return made;
}

function shape(tag, attributes, text = "") {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function button(textContent, title, onclick) {
  return element("button", { className: "jupyter-button", textContent, title, onclick });
}

// The bytes of a message may start anywhere, but a typed array needs them aligned.
function typed(Kind, { buffer, byteOffset, byteLength }) {
  if (!byteLength) return new Kind();
  if (byteOffset % Kind.BYTES_PER_ELEMENT) return new Kind(buffer.slice(byteOffset, byteOffset + byteLength));
  return new Kind(buffer, byteOffset, byteLength / Kind.BYTES_PER_ELEMENT);
}
