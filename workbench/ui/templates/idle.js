// Gradio's loading screen leaves its timer running, which wakes the browser at every frame and slows a job on the
// same processor. Frame requests are numbered in turn, so a lone endless one shows as a steady step of two.
const STEADY = 60, MOST = 3600;
let latest = 0, steady = 0, frames = 0;
const look = () => {
  const request = requestAnimationFrame(look);
  steady = request - latest === 2 ? steady + 1 : 0;
  latest = request;
  if (steady === STEADY) cancelAnimationFrame(request - 1);
  if (steady === STEADY || ++frames === MOST) cancelAnimationFrame(request);
};
look();
