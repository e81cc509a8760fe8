import { createContext } from 'preact';
import type { Fleet, Me } from './api.js';

/** What every view may need: who is looking, and the fleet as last seen. */
export const Viewer = createContext<{ me: Me; fleet?: Fleet }>({ me: { tenant: '', scope: 'read' } });

export function mayWrite({ scope }: Me): boolean {
  return scope === 'write' || scope === 'admin';
}
