export { leased } from './lease.js';
export { BatonSessionStore } from './store.js';
