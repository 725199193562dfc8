// The sentence explorer. Text only ever enters the page as text nodes.
(async () => {
  const form = document.querySelector("#filters");
  if (!form) return;
  const PAGE = 20, CELL = 18;
  const controls = form.elements, list = document.querySelector("#sentences");
  const more = document.querySelector("#more");
  const bytes = (text) => Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
  const unpack = ({ textContent }) => new Response(
    new Blob([bytes(textContent)]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
  const sets = await Promise.all([...document.querySelectorAll("script.sentences")].map(unpack));

  function element(name, attributes, ...children) {
    const made = ["svg", "rect", "text", "polyline"].includes(name)
      ? document.createElementNS("http://www.w3.org/2000/svg", name)
      : document.createElement(name);
    for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
    made.append(...children);
    return made;
  }

  const line = (tag, ...content) =>
    element("p", {}, element("span", { class: "tag" }, tag), element("bdi", {}, ...content));
  const marked = (parts, isMarked) =>
    parts.map((part, index) => (isMarked(part, index) ? element("mark", {}, part) : part));
  // In text without spaces, only two runs of Latin letters or digits need one between them.
  const spaced = (parts, words, always) => parts.flatMap((part, index) =>
    index && (always || (/\w$/.test(words[index - 1]) && /^\w/.test(words[index]))) ? [" ", part] : [part]);

  // Output words run down and source words across. The line says what was read before each word.
  function map(source, words, attention, delays) {
    const room = (all) => 12 + Math.min(140, Math.max(0, ...all.map((word) =>
      [...word].reduce((width, character) => width + (character > "⹿" ? 13 : 7), 0))));
    const left = room(words), top = room(source), cells = bytes(attention ?? "");
    const x = (column) => left + column * CELL, y = (row) => top + row * CELL;
    const picture = element("svg", { class: "map", width: x(source.length) + 60, height: y(words.length) + 4 });
    picture.append(element("rect", { x: left, y: top, width: source.length * CELL, height: words.length * CELL, fill: "#f6f8fa" }));
    cells.forEach((weight, index) => weight > 3 && picture.append(element("rect", {
      x: x(index % source.length), y: y(Math.floor(index / source.length)),
      width: CELL, height: CELL, fill: "#0072b2", opacity: weight / 255,
    })));
    source.forEach((word, column) => picture.append(element("text", {
      transform: `translate(${x(column + 0.6)} ${top - 4}) rotate(${word.length > 1 ? -60 : 0})`,
      "text-anchor": word.length > 1 ? "start" : "middle",
    }, word)));
    words.forEach((word, row) =>
      picture.append(element("text", { x: left - 4, y: y(row + 0.72), "text-anchor": "end" }, word)));
    const corners = (delays ?? []).flatMap((read, row) => [[x(read), y(row)], [x(read), y(row + 1)]]);
    const points = [[left, top], ...corners].join(" ");
    picture.append(element("polyline", { points, fill: "none", stroke: "#d55e00", "stroke-width": 2 }));
    return picture;
  }

  function key(attention, delays) {
    const entry = (kind, text) => element("p", {}, element("span", { class: `swatch ${kind}` }), text);
    return element("div", { class: "key note" },
      element("p", {}, "Source words run across, and output words down."),
      attention ? entry("attention", "Attention from 0 to 1: how much the output word looked at the source word.") : "",
      delays ? entry("path", "The source to the left of this line had been read when the word was written.") : "");
  }

  const metricOf = (set) => set.metrics[controls.metric.selectedIndex];
  const scoreOf = (set, system, index) => system.scores[metricOf(set)?.name]?.[index] ?? null;

  function output(set, system, index) {
    const words = system.words[index], value = (name) => system.scores[name][index];
    const scores = set.metrics.filter(({ name }) => value(name) !== null)
      .map(({ name, label }) => `${label} ${value(name)}`);
    const source = (system.source_words ?? set.source_words)[index];
    const unaligned = new Set(system.unaligned?.[index]);
    const shown = spaced(marked(words, (_, n) => unaligned.has(n)), words, system.spaced);
    const box = element("div", { class: "system", "data-score": scoreOf(set, system, index) ?? "" },
      element("p", { class: "tag" }, [system.name, ...scores].join(" · ")),
      element("p", { class: "output", dir: "auto" }, ...shown));
    if (system.reconstruction) {
      const parts = system.reconstruction[index].split(/(\s+|\p{Script=Han})/u);
      const known = new Set(set.source[index].split(/(\s+|\p{Script=Han})/u));
      box.append(line("Source as the probe rebuilds it", ...marked(parts, (part) => part.trim() && !known.has(part))));
    }
    if (system.round_trip) box.append(line("Translated back", system.round_trip[index]));
    if (system.detector_marks?.[index]) {
      box.append(line("Detector", ...marked(system.detector_pieces[index], (_, n) => system.detector_marks[index][n])));
    }
    const [attention, delays] = [system.attention[index], system.delays[index]];
    if (words.length && (attention || delays)) {
      const fold = element("details", {}, element("summary", {}, "Attention and read/write path"));
      fold.addEventListener("toggle", () => fold.append(key(attention, delays), map(source, words, attention, delays)), { once: true });
      box.append(fold);
    }
    return box;
  }

  function card(set, systems, index) {
    const label = { true: " · in the hallucinated subset", false: "" }[set.hallucinated?.[index]] ?? "";
    return element("article", { "data-line": set.lines[index] + 1 },
      line(`Line ${set.lines[index] + 1}${label}`, set.source[index]),
      set.reference ? line("Reference", set.reference[index]) : "",
      element("div", { class: "systems" }, ...systems.map((system) => output(set, system, index))));
  }

  function show() {
    const set = sets[controls.set.selectedIndex];
    const first = set.systems[controls.first.selectedIndex];
    const second = set.systems[controls.second.selectedIndex - 1];
    const systems = second ? [first, second] : [first];
    const text = (system, index) => spaced(system.words[index], system.words[index], system.spaced).join("");
    const [low, high] = [controls.low, controls.high].map((input) => input.valueAsNumber);
    const wanted = controls.text.value.trim().normalize().toLowerCase();
    // An output without a score, as an empty one is for HR, has neither gained nor lost, and comes last.
    const badness = (system, index) => metricOf(set)?.sign * (scoreOf(set, system, index) ?? NaN);
    const orLast = (value) => (Number.isNaN(value) ? Number.MAX_VALUE : value);
    const change = (from, to) => (index) => orLast(badness(to, index) - badness(from, index));
    const rank = {
      worst: (index) => orLast(-badness(first, index)),
      best: (index) => orLast(badness(first, index)),
      gain: change(first, second ?? first),
      loss: change(second ?? first, first),
      line: (index) => index,
    }[controls.order.value];
    const found = [...set.lines.keys()].filter((index) => {
      const rate = scoreOf(set, first, index);
      if (rate === null ? !(Number.isNaN(low) && Number.isNaN(high)) : rate < low || rate > high) return false;
      if (controls.differing.checked && second && text(first, index) === text(second, index)) return false;
      const all = [set.source[index], set.reference?.[index] ?? "", ...systems.map((each) => text(each, index))];
      return all.some((each) => each.toLowerCase().includes(wanted));
    }).sort((a, b) => rank(a) - rank(b));
    document.querySelector("#held").textContent = set.note;
    document.querySelector("#marks").hidden = !systems.some((system) => system.unaligned);
    document.querySelector("#error").textContent = first.aligner_error === null ? ""
      : `Even in the references, it marks ${first.aligner_error.toFixed(1)}% of the words.`;
    document.querySelector("#count").textContent = `${found.length} of ${set.lines.length} sentences`;
    list.replaceChildren();
    more.onclick = () => {
      const shown = list.children.length;
      list.append(...found.slice(shown, shown + PAGE).map((index) => card(set, systems, index)));
      more.hidden = list.children.length === found.length;
    };
    more.onclick();
  }

  function offer() {
    const { systems, metrics } = sets[controls.set.selectedIndex], names = systems.map((system) => system.name);
    const pickers = [controls.metric, controls.first, controls.second];
    const before = pickers.map(({ value }) => value);
    controls.metric.replaceChildren(...metrics.map(({ name, label }) => new Option(label, name)));
    controls.first.replaceChildren(...names.map((name) => new Option(name)));
    controls.second.replaceChildren(...["none", ...names].map((name) => new Option(name)));
    // Another system at the same setting, if there is one.
    const alike = systems.findIndex(({ setting }, index) => index && setting === systems[0].setting);
    controls.second.selectedIndex = alike > 0 ? alike + 1 : Math.min(2, names.length) * (names.length > 1);
    pickers.forEach((picker, index) => {
      if ([...picker.options].some(({ value }) => value === before[index])) picker.value = before[index];
    });
  }

  controls.set.append(...sets.map((set) => new Option(set.name)));
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    if (target === controls.set) offer();
    show();
  });
  addEventListener("pageshow", ({ persisted }) => persisted && show());
  offer();
  show();
})();
