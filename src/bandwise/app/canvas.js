// What must happen under the pointer, with no round trip. Everything else is decided in Python.
// Places are [column, row] in the cube's pixels.
window.bandwise = (() => {
  const at = ([column, row]) => L.latLng(-row, column);
  const place = (event) => {
    const { lat, lng } = map.mouseEventToLatLng(event);
    return [lng, -lat];
  };
  const onScreen = (own) => {
    const { x, y } = map.getContainer().getBoundingClientRect();
    return map.latLngToContainerPoint(at(own)).add([x, y]);
  };
  const box = (left, top, right, bottom) => L.latLngBounds(at([left, top]), at([right, bottom]));
  const settings = { tool: "pan", width: 3, colour: "#fff", opacity: 0.5 };
  let map, picture, overlay, labels, marks, ink, cursor, sketch;
  let points = [], panning = false, pictured = false, lastHover = 0, newestOverlay = 0;

  function start(id) {
    map = getElement(id).map;
    map.options.crs = L.CRS.Simple;
    map.setView([0, 0], 0, { animate: false });
    L.control.zoom({ position: "bottomleft" }).addTo(map);
    map.createPane("classes").style.zIndex = 300;
    [labels, ink, marks] = [0, 1, 2].map(() => L.layerGroup().addTo(map));
    cursor = L.circle([0, 0], { radius: 1, color: "#fff", weight: 1, fill: false, interactive: false });
    map.on("moveend", tellView);
    const surface = map.getContainer();
    new ResizeObserver(() => map.invalidateSize()).observe(surface);
    surface.addEventListener("pointerdown", press);
    surface.addEventListener("pointermove", move);
    surface.addEventListener("pointerleave", () => cursor.remove());
    surface.addEventListener("dblclick", () => settings.tool === "polygon" && finish());
    window.addEventListener("pointerup", () => isBrush() && finish());
    window.addEventListener("keydown", key);
    window.addEventListener("keyup", (event) => event.code === "Space" && pan(false));
  }

  function tellView() {
    if (!pictured) return; // The work on a map would hold up the first picture.
    const [low, high] = [map.getBounds().getNorthWest(), map.getBounds().getSouthEast()];
    emitEvent("view", { box: [low.lng, -low.lat, high.lng, -high.lat], zoom: map.getZoom() });
  }

  const isBrush = () => ["brush", "eraser"].includes(settings.tool);

  function pan(held) {
    panning = held;
    const dragged = held || !isBrush();
    map.dragging[dragged ? "enable" : "disable"]();
    map.getContainer().dataset.tool = held ? "pan" : settings.tool;
  }

  function key(event) {
    if (event.target.closest("input, textarea, .q-dialog")) return;
    if (event.code === "Space") {
      event.preventDefault();
      if (!event.repeat) pan(true);
    } else if (event.key === "Enter") finish();
    else if (event.key === "Escape") drop();
    else if (event.key === "Backspace" && points.pop()) redraw();
  }

  function press(down) {
    if (down.button || panning || settings.tool === "pan" || down.target.closest(".leaflet-control")) return;
    if (isBrush()) {
      points = [place(down)];
      return redraw();
    }
    // The other tools take a click, and leave a drag to move the picture.
    const release = (up) => Math.hypot(up.x - down.x, up.y - down.y) < 5 && click(down);
    window.addEventListener("pointerup", release, { once: true });
  }

  function click(event) {
    const near = (own) => onScreen(own).distanceTo([event.x, event.y]) < 7;
    if (points.length > 2 && near(points[0])) return finish();
    if (!points.length || !near(points.at(-1))) points.push(place(event));
    settings.tool === "polygon" ? redraw() : finish();
  }

  function move(event) {
    const here = place(event);
    if (isBrush()) cursor.setLatLng(at(here)).setRadius(settings.width / 2).addTo(map);
    if (points.length && isBrush()) points.push(here);
    if (points.length) redraw(here);
    clearTimeout(lastHover);
    lastHover = setTimeout(() => emitEvent("hover", here), 25);
  }

  function redraw(next = points.at(-1)) {
    sketch?.remove();
    if (!next) return;
    const color = settings.tool === "eraser" ? "#fff" : settings.colour;
    const path = [...points, next].map(at);
    const weight = Math.max(settings.width * 2 ** map.getZoom(), 2);
    sketch = isBrush()
      ? L.polyline(path, { color, weight, opacity: 0.75, interactive: false })
      : L.polygon(path, { color, weight: 2, dashArray: "5 4", interactive: false });
    sketch.addTo(ink);
  }

  function drop() {
    sketch?.remove();
    points = [];
  }

  function finish() {
    if (points.length < (settings.tool === "polygon" ? 3 : 1)) return drop();
    emitEvent("stroke", { tool: settings.tool, points });
    // The sketch stays until the saved labels come back.
    [points, sketch] = [[], null];
  }

  return {
    start,
    onScreen,
    set(changes) {
      if (changes.tool && changes.tool !== settings.tool) drop();
      Object.assign(settings, changes);
      overlay?.setOpacity(settings.opacity);
      cursor.setRadius(settings.width / 2);
      if (!isBrush()) cursor.remove();
      pan(panning);
    },
    frame(bounds) {
      drop();
      const wide = map.getSize().x > 700; // Then there is room to keep clear of the controls.
      map.fitBounds(box(...bounds), { animate: false, paddingTopLeft: [12, 12], paddingBottomRight: [wide ? 236 : 12, 12] });
      tellView();
    },
    flyTo(spot, leastZoom) {
      map.flyTo(at(spot), Math.max(map.getZoom(), leastZoom), { duration: 0.6 });
    },
    showPicture(url, columns, rows, keep) {
      const old = picture;
      const options = { minZoom: -16, maxNativeZoom: 0, bounds: box(0, 0, columns, rows), updateWhenIdle: true };
      picture = L.tileLayer(url, options).addTo(map);
      picture.once("load", () => ((pictured = true), tellView()));
      keep ? picture.once("load", () => old.remove()) : old?.remove();
    },
    async showOverlay(url, bounds, state) {
      const turn = ++newestOverlay;
      const image = Object.assign(new Image(), url ? { src: url } : {});
      if (url) await image.decode();
      if (turn !== newestOverlay) return;
      overlay?.remove();
      const options = { opacity: settings.opacity, pane: "classes", className: `class-map ${state}` };
      overlay = url && L.imageOverlay(image, box(...bounds), options).addTo(map);
    },
    showLabels(shapes) {
      labels.clearLayers();
      ink.eachLayer((layer) => layer !== sketch && layer.remove());
      for (const { shape, colour, spot } of shapes) {
        const style = { color: "#fff", weight: 1.25, fillColor: colour, fillOpacity: 0.9, interactive: false };
        L.geoJSON(shape, { style, coordsToLatLng: at, pointToLayer: (_, own) => L.circleMarker(own, { radius: 4 }) }).addTo(labels);
        if (spot) L.circleMarker(at(spot), { ...style, radius: 3.5 }).addTo(labels);
      }
    },
    showMarks(places) {
      marks.clearLayers();
      for (const { spot, kind, number } of places) {
        const icon = L.divIcon({ className: `mark ${kind}`, html: `<span>${Number(number)}</span>`, iconSize: [22, 22] });
        L.marker(at(spot), { icon, interactive: false, keyboard: false }).addTo(marks);
      }
    },
  };
})();
