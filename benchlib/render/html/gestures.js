// Turns the pointer, the wheel, fingers and keys into moves on a timeline.

const REACH = 4; // How many pixels from a span the pointer may be, or move during a click.

class Gestures {
  pointers = new Map(); // Where each pointer that is down was last seen, across the canvas.
  moved = false;

  constructor(timeline) {
    this.timeline = timeline;
    this.listeners = {
      keydown: (event) => this.key(event),
      wheel: (event) => this.wheel(event),
      pointerdown: (event) => this.press(event),
      pointermove: (event) => this.move(event),
      pointerup: (event) => this.release(event),
      pointercancel: ({ pointerId }) => this.pointers.delete(pointerId),
      pointerleave: hideTooltip,
      dblclick: () => timeline.zoomToSpan(),
    };
    // A button does not take the keys away, but for the Enter of one who came to it by keyboard.
    this.ofButtons = {
      click: ({ detail }) => detail && timeline.canvas.focus({ preventScroll: true }),
      keydown: (event) => event.key === "Enter" || this.key(event),
    };
  }

  // A plain wheel is left to scroll the page. A pinch on a touchpad comes with Ctrl.
  wheel(event) {
    const { timeline } = this;
    const pixels = event.deltaMode ? 30 : 1;
    const sideways = event.deltaX || (event.shiftKey ? event.deltaY : 0);
    if (event.ctrlKey || event.metaKey) {
      const factor = Math.exp(clamp(event.deltaY * pixels, -50, 50) / 100);
      timeline.zoomAbout(factor, event.offsetX);
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      timeline.pan(sideways * pixels);
    } else {
      return;
    }
    event.preventDefault();
  }

  press({ button, pointerId, offsetX, target }) {
    if (button) return;
    this.pointers.set(pointerId, offsetX);
    this.moved = this.pointers.size > 1;
    target.setPointerCapture(pointerId);
  }

  move(event) {
    const { timeline, pointers } = this;
    const [from, to] = [pointers.get(event.pointerId), event.offsetX];
    const dragging = from !== undefined && (this.moved ||= Math.abs(to - from) > REACH);
    if (dragging) {
      const other = [...pointers].find(([id]) => id !== event.pointerId)?.[1];
      if (other === undefined) timeline.pan(from - to);
      else this.pinch(other, from, to);
      pointers.set(event.pointerId, to);
    }
    const span = dragging ? null : timeline.spanAt(event);
    event.target.style.cursor = span ? "pointer" : dragging ? "grabbing" : "grab";
    if (span) showTooltip(event, describeSpan(span, FEW_CAUSES));
    else hideTooltip();
  }

  // Fingers report one at a time, so the other one stands still, and the time under it does too.
  pinch(still, from, to) {
    const apart = (x) => Math.max(Math.abs(x - still), 4 * REACH);
    this.timeline.zoomAbout(apart(from) / apart(to), still);
  }

  release(event) {
    if (this.pointers.delete(event.pointerId) && !this.moved) {
      const span = this.timeline.spanAt(event);
      choose(span && spanChoice(span));
    }
  }

  key(event) {
    const { timeline } = this;
    const [zoomIn, zoomOut] = [() => timeline.zoom(0.5), () => timeline.zoom(2)];
    const action = {
      arrowleft: () => timeline.step(-1, 0),
      arrowright: () => timeline.step(1, 0),
      arrowup: () => timeline.step(0, -1),
      arrowdown: () => timeline.step(0, 1),
      enter: () => timeline.zoomToSpan(),
      ...{ w: zoomIn, "+": zoomIn, "=": zoomIn, s: zoomOut, "-": zoomOut },
      a: () => timeline.pan(-timeline.width / 5),
      d: () => timeline.pan(timeline.width / 5),
      0: () => timeline.showAll(),
    }[event.key.toLowerCase()];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}
