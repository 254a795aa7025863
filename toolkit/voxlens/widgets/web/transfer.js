// The browser's side of _transfer.py.
const PIECE_BYTES = 4 << 20;
const LABEL = "Open file…";

// A notebook may show one widget twice, and only the view in use should save a download.
const savers = new WeakSet();

function save(name, content) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([content]));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function render({ model, el }) {
  const input = Object.assign(document.createElement("input"), { type: "file", hidden: true });
  const button = Object.assign(document.createElement("button"), {
    className: "jupyter-button",
    textContent: LABEL,
    onclick: () => input.click(),
  });
  el.append(input, button);

  let received = () => {};
  const listen = (message, buffers) => {
    if (message.kind === "received") received(message.more);
    if (message.kind === "download" && !savers.has(message)) {
      savers.add(message);
      save(message.name, buffers[0]);
    }
  };
  model.on("msg:custom", listen);

  // Each piece waits for the one before, so that memory stays level at both ends.
  async function upload(file) {
    for (let start = 0, more = true; more; start += PIECE_BYTES) {
      button.textContent = `Opening, ${Math.round((100 * start) / (file.size || 1))}%`;
      const piece = await file.slice(start, start + PIECE_BYTES).arrayBuffer();
      const place = { first: start === 0, last: start + PIECE_BYTES >= file.size };
      more = await new Promise((resolve) => {
        received = resolve;
        model.send({ kind: "piece", name: file.name, ...place }, undefined, [piece]);
      });
    }
  }

  input.onchange = async () => {
    if (!input.files.length) return;
    button.disabled = true;
    try {
      await upload(input.files[0]);
    } finally {
      Object.assign(button, { disabled: false, textContent: LABEL });
      input.value = "";
    }
  };
  return () => model.off("msg:custom", listen);
}

export default { render };
