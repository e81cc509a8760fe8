import { expect, test } from 'vitest';
import { setUp } from './support.js';

const DIALOGS = [
  ['i', 'Title and tags'],
  ['e', 'Export'],
  ['?', 'Keyboard shortcuts'],
];

// The browser sends a dialog's `close` event a frame late, and on a busy machine the next key comes first.
test.each(['Escape', 'Close', 'Back'])('a dialog that is opened right after %s stays open', async (way) => {
  const { page, open, baton } = await setUp();
  await baton.create({ id: 'chat' });
  await open('sessions/chat');
  await page.getByText('Nothing has been said yet').waitFor();
  for (const [key, title] of way === 'Back' ? DIALOGS.slice(0, 2) : DIALOGS) {
    await page.keyboard.press(key);
    const dialog = page.getByRole('dialog', { name: title });
    const control = way === 'Escape' ? dialog : dialog.getByRole('button', { name: way });
    await control.evaluate(async (element, key) => {
      const first = element.closest('dialog');
      const closed = new Promise((resolve) => first.addEventListener('close', resolve));
      if (element === first) first.requestClose();
      else element.click();
      // The page draws in a microtask, which always runs between two keys.
      await Promise.resolve();
      document.body.dispatchEvent(new KeyboardEvent('keydown', { key, bubbles: true }));
      await closed;
    }, key);
    expect(await dialog.count(), title).toBe(1);
    await page.keyboard.press('Escape');
    await page.locator('dialog').waitFor({ state: 'detached' });
  }
});

test('a dialog that the browser closes without `cancel` leaves the page, and can be opened again', async () => {
  const { page, open, baton } = await setUp();
  await baton.create({ id: 'chat' });
  await open('sessions/chat');
  await page.getByText('Nothing has been said yet').waitFor();
  await page.keyboard.press('e');
  await page.getByRole('dialog').evaluate((dialog) => dialog.close());
  await page.locator('dialog').waitFor({ state: 'detached' });
  await page.keyboard.press('e');
  expect(await page.getByRole('dialog', { name: 'Export' }).count()).toBe(1);
});
