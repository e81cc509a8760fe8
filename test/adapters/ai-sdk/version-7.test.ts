import { expect, test, vi } from 'vitest';
import './agent.js';
import './chat.js';
import { isVersion7 } from './support.js';

vi.mock('ai', () => import('ai-7'));

test('this is version 7', () => expect(isVersion7).toBe(true));
