export { leased } from './lease.js';
export { BatonSaver } from './saver.js';
