// A line for each layer: its switch, its name, what it is coloured by, and its legend.
class Legend {
  el = element("div", { className: "vx-legend", role: "group", ariaLabel: "Layers" });
  lines = new Map(); // by their models. They are kept, so that an update takes no focus away

  constructor(onSwitch) {
    this.onSwitch = onSwitch;
  }

  lineFor(model) {
    const save = (name, value) => (model.set(name, value), model.save_changes());
    const box = element("input", { type: "checkbox", onchange: () => (save("visible", box.checked), this.onSwitch()) });
    const choice = element("select", { onchange: () => save("choice", choice.selectedIndex) });
    choice.ariaLabel = `Colour of ${model.get("name")}`;
    const [swatch, key] = [element("i", { className: "vx-swatch" }), element("span", { className: "vx-key" })];
    const el = element("div", {}, element("label", {}, box, swatch, model.get("name")), choice, key);
    return { el, box, choice, swatch, key };
  }

  follow(models) {
    if (models.length !== this.lines.size || models.some((model) => !this.lines.has(model))) {
      this.lines = new Map(models.map((model) => [model, this.lines.get(model) ?? this.lineFor(model)]));
      this.el.replaceChildren(...[...this.lines.values()].map((line) => line.el));
    }
    for (const [model, line] of this.lines) {
      const { visible, color, colors, choices, choice, legend } = model.attributes;
      line.box.checked = visible;
      line.swatch.style.background = color;
      line.swatch.hidden = !color || colors.byteLength > 0;
      if (line.choices !== (line.choices = choices)) line.choice.replaceChildren(...choices.map((name) => new Option(name)));
      Object.assign(line.choice, { selectedIndex: choice, hidden: choices.length < 2 });
      if (line.legend !== (line.legend = legend)) line.key.innerHTML = legend; // the kernel has escaped it
    }
  }
}
