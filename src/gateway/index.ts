export { createSessionToken } from './access/session-tokens.js';
export { createToken, listTokens, revokeToken, type TokenInfo, type TokenOptions } from './access/tokens.js';
export { type GatewayOptions, gateway } from './plugin.js';
