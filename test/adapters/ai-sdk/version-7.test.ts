import { expect, test, vi } from 'vitest';
import { slowTests } from '../../support/servers.js';
import './chat.js';
import { isVersion7 } from './support.js';

vi.mock('ai', () => import('ai-7'));

if (slowTests) await import('./agent.js');

test('this is version 7', () => expect(isVersion7).toBe(true));
