export { createSessionToken, type SessionToken } from './access/session-tokens.js';
export {
  createToken,
  listTokens,
  revokeToken,
  type Scope,
  type TokenInfo,
  type TokenOptions,
} from './access/tokens.js';
export { type GatewayOptions, gateway } from './plugin.js';
export { type RunningGateway, type StartOptions, startGateway } from './server.js';
