export { type LeasedConfig, leased } from './lease.js';
export { BatonSaver, type BatonSaverOptions } from './saver.js';
export { BatonStore, type BatonStoreOptions } from './store.js';
export { type TurnGraph, type TurnHandlerOptions, turnHandler } from './turn/handler.js';
