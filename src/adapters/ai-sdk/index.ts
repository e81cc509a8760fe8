export { type TurnAgent, type TurnHandlerOptions, turnHandler } from './agent/handler.js';
export { type ChatAccess, type ChatHandlers, type ChatOptions, chatHandlers } from './chat/handlers.js';
