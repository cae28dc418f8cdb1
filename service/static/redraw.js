// Any change asks for one redraw, in the next frame. A hidden tab gets none, and so asks nothing.

let draw = () => {};
let due = false;

export function onRedraw(callback) {
  draw = callback;
  redraw();
}

export function redraw() {
  if (due) return;
  due = true;
  requestAnimationFrame(() => {
    due = false;
    draw();
  });
}
