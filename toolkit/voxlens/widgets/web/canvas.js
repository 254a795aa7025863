// The browser's side of _canvas.py: the picture, with its tools and its legend.
const CURSOR_PIXELS = [4, 24]; // a step of the cross, and the longest while a key is held

// The section is on or off by itself. Of the ruler and the lasso, one at a time has the pointer.
class Tools {
  active = null;
  cursor = null; // the keyboard's pointer, once it has been used

  constructor(picture) {
    this.picture = picture;
    this.section = new SectionTool(picture);
    this.byKey = { r: new RulerTool(picture), l: new LassoTool(picture) };
    this.buttons = new Map(Object.values(this.byKey).map((tool) => [tool, button(tool.name, tool.title, () => this.toggle(tool))]));
    this.el = element("div", { className: "vx-tools" }, this.section.button, ...this.buttons.values());
    this.hint = element("p", { className: "vx-hint", ariaLive: "polite" });
    this.waiting = element("p", { className: "vx-waiting", textContent: "Waiting for the kernel, which is busy…" });
    picture.el.onkeydown = (event) => this.onKey(event) && (event.preventDefault(), this.follow());
    followPointers(picture, {
      grab: (start) => this.section.grab(start) ?? this.active?.grab?.(start),
      click: (place, event) => {
        this.cursor = null;
        this.active ? this.active.click(place, event) : this.choose(picture.pick(place));
      },
    });
    picture.el.addEventListener("pointerup", () => this.follow());
  }

  answered() {
    this.picture.unanswered = Math.max(this.picture.unanswered - 1, 0); // another view may have asked
    if (!this.picture.unanswered) for (const tool of this.buttons.keys()) tool.answered();
    this.follow();
  }

  choose(spot) {
    if (spot) this.picture.ask({ kind: "click", ...spot });
  }

  toggle(tool) {
    this.active?.putDown();
    this.active = tool === this.active ? null : tool;
    this.picture.el.focus();
    this.follow();
  }

  // Returns whether the key meant something.
  onKey(event) {
    const [{ key }, { active, picture }] = [event, this];
    if (event.ctrlKey || event.metaKey || (event.altKey && key !== "Enter")) return false;
    if (key.toLowerCase() in this.byKey) this.toggle(this.byKey[key.toLowerCase()]);
    else if (key.toLowerCase() === "s") this.section.toggle();
    else if (key === "Escape") (active ? [active] : [...this.buttons.keys()]).forEach((tool) => tool.clear());
    else if (key === "Enter" && !active) this.choose(picture.pick([0, 0], picture.el.clientWidth));
    else if (key === "Enter") active.confirm((this.cursor ??= [0, 0]), event);
    else if (key === " " && active) active.click((this.cursor ??= [0, 0]), event);
    else if (key in ARROWS && active && !event.shiftKey) this.moveCursor(event);
    else return this.section.onKey(event) || steerByKey(picture, event);
    return true;
  }

  moveCursor({ key, repeat }) {
    const [[first, most], { clientWidth, clientHeight }] = [CURSOR_PIXELS, this.picture.el];
    this.step = repeat ? Math.min(this.step + 2, most) : first;
    const limits = [clientWidth / 2, clientHeight / 2];
    this.cursor = add(this.cursor ?? [0, 0], ARROWS[key], this.step).map((at, axis) => clamp(at, -limits[axis], limits[axis]));
  }

  follow() {
    const { active, section, picture } = this;
    section.follow();
    for (const [tool, each] of this.buttons) each.ariaPressed = `${tool === active}`;
    const click = picture.model.get("marks").dots ? "Click a point; drag" : "Drag";
    const hint = (active ?? (section.slab && section))?.hint ?? `${click} to turn, Shift-drag to move, scroll to zoom.`;
    if (hint !== this.hint.textContent) this.hint.textContent = hint;
    this.waiting.hidden = !picture.unanswered;
    picture.redraw("overlay");
  }

  *draw(sketch) {
    for (const tool of [this.section, ...this.buttons.keys()]) yield* tool.draw(sketch);
    if (this.active && this.cursor) yield* drawCursor(sketch, this.cursor);
  }
}

function render({ model, el }) {
  const picture = new Picture(model, (sketch) => tools.draw(sketch));
  const tools = new Tools(picture);
  let models = [];
  const legend = new Legend(() => {
    models.forEach((each, number) => (picture.layers[number].visible = each.get("visible")));
    picture.redraw("points");
  });
  el.append(tools.el, element("div", { className: "vx-frame" }, picture.el, tools.hint, tools.waiting), tools.section.controls, legend.el);

  // The layers' changes arrive one by one. They are taken together, when the kernel has sent all.
  async function takeAnswer() {
    const answer = model.get("answer");
    const found = await Promise.all(model.get("layers").map((id) => model.widget_manager.get_model(id)));
    if (answer !== model.get("answer")) return;
    const [before, now] = [picture.layers, found.map((each) => ({ ...each.attributes }))];
    const isSame = (layer, number) => Object.entries(layer).every(([name, value]) => value === before[number][name]);
    [models, picture.layers, picture.answer] = [found, now, answer];
    legend.follow(models);
    tools.follow();
    if (!picture.isWhole || before.length !== now.length || !now.every(isSame)) picture.redraw("points");
  }

  const watched = {
    "change:answer": takeAnswer,
    "change:camera": () => {
      if (same(picture.camera.state, model.get("camera"))) return; // this view made the change
      picture.camera.state = model.get("camera");
      picture.redraw("points"), picture.asked();
    },
    "change:slab": () => (tools.follow(), picture.moved(REST_MS / 2)),
    "change:shading": () => picture.redraw("points"),
    "change:marks": () => tools.follow(),
    "change:ruler": () => tools.follow(),
    "msg:custom": () => tools.answered(),
  };
  for (const [event, follow] of Object.entries(watched)) model.on(event, follow);
  tools.follow();
  takeAnswer();
  return () => {
    for (const [event, follow] of Object.entries(watched)) model.off(event, follow);
    picture.remove();
  };
}

export default { render };
