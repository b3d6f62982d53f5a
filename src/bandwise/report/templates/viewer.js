// Zooming and panning. The style sheet places everything from --zoom, --x and --y.
for (const figure of document.querySelectorAll(".viewer")) {
  const frame = figure.querySelector(".frame");
  const pointers = new Map();
  let zoom = 1, x = 0, y = 0;
  const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
  const place = (event) => {
    const box = frame.getBoundingClientRect();
    return [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  };
  // Magnify by a factor, and bring the ground that was at `from` in the frame to `to`.
  const move = (factor, from = [0.5, 0.5], to = from) => {
    const next = clamp(zoom * factor, 1, 24);
    x = clamp(((x + from[0]) * next) / zoom - to[0], 0, next - 1);
    y = clamp(((y + from[1]) * next) / zoom - to[1], 0, next - 1);
    zoom = next;
    figure.style.cssText = `--zoom: ${zoom}; --x: ${x}; --y: ${y}`;
    figure.dataset.level = 2 ** Math.min(Math.floor(Math.log2(zoom) + 0.3), 4);
    figure.classList.toggle("zoomed", zoom > 1);
  };
  const spread = () => {
    const [first, second = first] = pointers.values();
    const centre = first.map((value, axis) => (value + second[axis]) / 2);
    return [centre, Math.hypot(first[0] - second[0], first[1] - second[1]) || 1];
  };
  for (const button of figure.querySelectorAll("button")) {
    button.hidden = false;
    button.onclick = () => move(Number(button.value));
  }
  frame.ondblclick = (event) => move(2, place(event));
  frame.onwheel = (event) => {
    if (!event.ctrlKey && zoom === 1) return; // Until the reader zooms, the wheel scrolls the page.
    event.preventDefault();
    move(2 ** clamp(-event.deltaY / 200, -0.5, 0.5), place(event));
  };
  frame.onpointerdown = (event) => {
    frame.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, place(event));
  };
  frame.onpointerup = frame.onpointercancel = (event) => pointers.delete(event.pointerId);
  frame.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const [from, before] = spread();
    pointers.set(event.pointerId, place(event));
    const [to, after] = spread();
    move(after / before, from, to);
  };
}

// Paper cannot be unfolded.
let folded = [];
addEventListener("beforeprint", () => {
  folded = document.querySelectorAll("details:not([open], .long)");
  for (const part of folded) part.open = true;
});
addEventListener("afterprint", () => {
  for (const part of folded) part.open = false;
});
