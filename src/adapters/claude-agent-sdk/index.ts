export { type TurnHandlerOptions, turnHandler } from './handler.js';
export { leased } from './lease.js';
export { BatonSessionStore, type BatonSessionStoreOptions } from './store.js';
