import { expect, test } from 'vitest';
import './agent.js';
import './chat.js';
import { isVersion7 } from './support.js';

test('this is version 6', () => expect(isVersion7).toBe(false));
