"""The loop behind the page: after each change of labels, a draft, the real map, and advice."""

import logging
import threading
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bandwise.app.features import Features, Place, Viewport
from bandwise.app.pictures import png
from bandwise.app.snapshot import Snapshot
from bandwise.errors import BandwiseError
from bandwise.parallel import Cancelled, cancelled_by
from bandwise.progress import log

if TYPE_CHECKING:
    from bandwise.app.fit import Fit
    from bandwise.assess.intervals import Interval


@dataclass(frozen=True)
class Overlay:
    view: Viewport
    confidence: bool
    picture: bytes = field(repr=False)
    final: bool
    """Whether it is the default model's own map, and not the draft."""
    snapshot: Snapshot


@dataclass(eq=False)
class Viewer:
    """One open page: what it wants to see, and the newest map for it."""

    view: Viewport | None = None
    confidence: bool = False
    overlay: Overlay | None = None


@dataclass(frozen=True)
class Advice:
    places: tuple[Place, ...] = ()
    doubts: tuple[Place, ...] = ()


class Live:
    """One thread does the work, and drops it as soon as the labels or a view change."""

    def __init__(self, features: Features, snapshot: Snapshot) -> None:
        self.features, self.viewers = features, set[Viewer]()
        self.advice = Advice()
        self.accuracy: tuple[Snapshot, tuple[float, Interval] | None] | None = None
        self.error: str | None = None
        self._snapshot, self._changed, self._open = snapshot, threading.Event(), True
        self._fit: Fit | None = None
        self._thread = threading.Thread(target=self._loop, name="bandwise-live", daemon=True)
        self._thread.start()

    def follow(self, snapshot: Snapshot) -> None:
        if snapshot is not self._snapshot:
            self._snapshot = snapshot
            self._changed.set()

    def show(self, viewer: Viewer, view: Viewport, *, confidence: bool) -> None:
        if (viewer.view, viewer.confidence) != (view, confidence):
            viewer.view, viewer.confidence = view, confidence
            self.viewers.add(viewer)
            self._changed.set()

    def close(self) -> None:
        self._open = False
        self._changed.set()
        self._thread.join()

    def _loop(self) -> None:
        while self._changed.wait() and self._open:
            self._changed.clear()
            try:
                with cancelled_by(self._changed):
                    self._work()
                self.error = None
            except Cancelled:
                continue
            except Exception as error:  # noqa: BLE001  (labels must still be drawn and saved)
                self.error = str(error) or repr(error)
                expected = isinstance(error, BandwiseError | OSError)
                log.log(logging.INFO if expected else logging.ERROR, "No map", exc_info=True)

    def _work(self) -> None:
        from bandwise.app.fit import Fit  # The first picture must not wait for its libraries.

        if self._fit is None or self._fit.snapshot is not self._snapshot:
            self._fit = Fit(self.features, self._snapshot)
        fit, viewers = self._fit, list(self.viewers)
        for viewer in viewers:
            self._draw(viewer, fit, final=False)
        self.advice = Advice(fit.places, self.advice.doubts if fit.draft else ())
        self.advice = Advice(fit.places, fit.doubts)
        for viewer in viewers:
            self._draw(viewer, fit, final=True)
        self.accuracy = fit.snapshot, fit.accuracy

    def _draw(self, viewer: Viewer, fit: "Fit", *, final: bool) -> None:
        view, confidence, old = viewer.view, viewer.confidence, viewer.overlay
        if view is None or (final and view.step > 1):
            return
        same = old and (old.view, old.confidence, old.snapshot) == (view, confidence, fit.snapshot)
        if old and same and old.final >= final:
            return
        if fit.draft is None:
            viewer.overlay = None
            for tile in view.tiles():  # So that the first map need not wait for them.
                self.features.tile(tile)
        else:
            picture = png(fit.picture(view, confidence=confidence, final=final))
            viewer.overlay = Overlay(view, confidence, picture, final, fit.snapshot)
