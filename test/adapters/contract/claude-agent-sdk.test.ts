import { contract } from './suite.js';

contract({
  driver: new URL('claude-agent-sdk.mjs', import.meta.url),
  guide: 'docs/adapters/claude-agent-sdk.md',
  hasUnfencedModes: true,
  cannot: {
    sameIds: 'The SDK hides from the model a call whose id an earlier one had, also without Baton.',
    passingError: 'The SDK does not pass `Retry-After` on.',
  },
  // Each process of Claude Code costs most of a second.
  slow: [
    'edited',
    'dropped',
    'stopInTool',
    'nextQuestion',
    'stopInModel',
    'permanentError',
    'same',
    'subAgents',
    'fence',
  ],
});
