export { LeasedSession } from './lease.js';
export { recorded } from './model.js';
export { BatonSession } from './session.js';
export { journalled } from './tool.js';
