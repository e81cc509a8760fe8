export { LeasedSession } from './lease.js';
export { BatonSession, type BatonSessionOptions } from './session.js';
