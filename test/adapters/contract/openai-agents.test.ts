import { contract } from './suite.js';

contract({ driver: new URL('openai-agents.mjs', import.meta.url), hasUnfencedModes: true });
