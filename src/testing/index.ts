export { type CrashOptions, crashAtEveryWrite } from './crashes.js';
export { startTestFleet, TestFleet, type TestFleetOptions } from './fleet.js';
