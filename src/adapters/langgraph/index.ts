export { type LeasedConfig, leased } from './lease.js';
export { BatonSaver, type BatonSaverOptions } from './saver.js';
