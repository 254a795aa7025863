// The browser's side of _controls.py. It follows names.js in one module.

// While the kernel has not answered a control's last change, ipywidgets holds back its next one.
// That spares the kernel the steps of a held arrow key, but a click or another control's change
// would overtake it and act on the old value. ipywidgets has no public way to send it sooner.
function sendHeldChange(control) {
  if (!control._msg_buffer) return;
  control.rememberLastUpdateFor(control.send_sync_message(control._msg_buffer, control._msg_buffer_callbacks));
  control._msg_buffer = control._msg_buffer_callbacks = null;
}

// An answer from the kernel can move a button between press and release, and the click would be lost.
function followPress({ target, pointerId }) {
  const { left, right, top, bottom } = target.getBoundingClientRect();
  const letGo = ({ clientX: x, clientY: y }) => {
    if (x < left || x > right || y < top || y > bottom) target.releasePointerCapture(pointerId);
  };
  target.setPointerCapture(pointerId);
  target.onpointermove = letGo;
}

// ipywidgets would write a late answer from the kernel over what is being typed.
function guardTyping(box, control) {
  if (Object.hasOwn(box, "value")) return;
  const { get } = Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value");
  Object.defineProperty(box, "value", { configurable: true, get, set() {} });
  const typing = new AbortController();
  // Neither the browser nor ipywidgets sends unchanged text, but the kernel's value may have changed.
  const change = () => {
    typing.abort();
    delete box.value;
    if (box.value === control.get("value")) control.save({ value: box.value }, { patch: true });
  };
  const commit = () => box.dispatchEvent(new Event("change", { bubbles: true }));
  const listeners = { change, blur: commit, keyup: ({ key }) => key === "Enter" && commit() };
  for (const [kind, listener] of Object.entries(listeners)) box.addEventListener(kind, listener, { signal: typing.signal });
}

// A slider would read "1,5" as 1. An empty readout makes it keep its value.
function checkReadout(readout) {
  if (!Number.isFinite(Number(readout.textContent))) readout.textContent = "";
}

async function render({ model, el }) {
  const controls = await Promise.all(model.get("controls").map((id) => model.widget_manager.get_model(id)));
  const root = () => el.closest(".vx-root"); // looked up late, since `el` is not in the page yet
  const removed = new AbortController();
  const before = (kinds, selector, act) => {
    const listener = (event) => event.target instanceof Element && root()?.contains(event.target) && event.target.closest(selector) && act(event);
    for (const kind of kinds) window.addEventListener(kind, listener, { capture: true, signal: removed.signal });
  };

  let inUse;
  before(["pointerdown", "pointerup", "click", "keydown", "change"], "*", ({ target }) => {
    if (target !== inUse) controls.forEach(sendHeldChange);
    inUse = target;
  });
  before(["pointerdown"], "button, .widget-checkbox label", followPress);
  before(["input"], ".widget-text input", async ({ target }) => {
    for (const control of controls)
      for (const view of Object.values(control.views))
        if ((await view).el.contains(target)) guardTyping(target, control);
  });
  before(["blur"], ".widget-readout", ({ target }) => checkReadout(target));
  before(["keydown"], ".widget-readout", ({ key, target }) => key === "Enter" && checkReadout(target));

  // JupyterLab would take a key in a control for a command, such as x to cut the cell. It heeds this
  // attribute only on the element that has the focus. Ctrl-S and the like stay JupyterLab's.
  before(["keydown"], "*", ({ target, ctrlKey, metaKey }) =>
    target.toggleAttribute("data-lm-suppress-shortcuts", !ctrlKey && !metaKey));

  // The sliders are rendered after this widget, and each is rebuilt when its range changes.
  const observer = new MutationObserver(() => nameParts(root()));
  observer.observe(document.body, { childList: true, subtree: true });
  nameParts(root());
  return () => (observer.disconnect(), removed.abort());
}

export default { render };
