import type { HookCallback, HookCallbackMatcher, HookEvent, Options } from '@anthropic-ai/claude-agent-sdk';
import { fieldsOf } from '../../util/objects.js';

type Hooks = NonNullable<Options['hooks']>;

function wrapped(
  matchers: HookCallbackMatcher[] = [],
  wrap: (hook: HookCallback) => HookCallback,
): HookCallbackMatcher[] {
  return matchers.map((matcher) => ({ ...matcher, hooks: matcher.hooks.map(wrap) }));
}

/** To defer a call is to leave it to a person, which in a turn is what asking does. */
const askingForDefer =
  (hook: HookCallback): HookCallback =>
  async (...args) => {
    const output = await hook(...args);
    const specific = fieldsOf(fieldsOf(output).hookSpecificOutput);
    if (specific.permissionDecision !== 'defer') return output;
    return { ...output, hookSpecificOutput: { ...specific, hookEventName: 'PreToolUse', permissionDecision: 'ask' } };
  };

/** The user's hooks beside Baton's. The SDK takes going on after a wait or a crash for a prompt, which it is not. */
export function withOwnHooks(given: Hooks = {}, own: Hooks, isGoingOn: () => boolean): Hooks {
  const hooks: Hooks = {
    ...given,
    PreToolUse: wrapped(given.PreToolUse, askingForDefer),
    UserPromptSubmit: wrapped(
      given.UserPromptSubmit,
      (hook) =>
        async (...args) =>
          isGoingOn() ? {} : hook(...args),
    ),
  };
  for (const event of Object.keys(own) as HookEvent[]) hooks[event] = [...(own[event] ?? []), ...(hooks[event] ?? [])];
  return hooks;
}
