import { contract } from './suite.js';

contract({
  driver: new URL('langgraph.mjs', import.meta.url),
  guide: 'docs/adapters/langgraph.md',
  hasUnfencedModes: true,
});
