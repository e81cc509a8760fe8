import { storedCell } from '../data/cell.js';

/** Unset, it follows the system. */
const theme = storedCell('baton.theme');

function apply(): void {
  document.documentElement.dataset.theme = theme.value ?? 'system';
}
theme.watch(apply);
apply();

export function toggleTheme(): void {
  const system = matchMedia('(prefers-color-scheme: dark)').matches ? 'dark' : 'light';
  const next = (theme.value ?? system) === 'dark' ? 'light' : 'dark';
  theme.set(next === system ? undefined : next);
}
