import type { JSX } from 'preact';
import { useCallback, useMemo, useState } from 'preact/hooks';
import type { SessionRecord } from '../../../src/index.js';
import type { Row } from '../../data/conversation.js';
import type { SessionLog } from '../../data/log.js';
import { count } from '../../parts/format.js';
import { Empty, Loading } from '../../parts/states.js';
import { VirtualList } from '../../parts/virtual-list.js';
import { ConversationRow, RecordRow } from './rows.js';

const LINE_ROW_PX = 28;
const MESSAGE_ROW_PX = 72;

interface Props {
  log: SessionLog;
  /** Every record as it is stored, in place of the conversation. Key the component by it. */
  raw: boolean;
  isHeld: boolean;
  /** The record that the link points at. A new object scrolls to it again. */
  pointed?: { seq: number };
  hrefOf(seq: number): string;
}

function heightOf(row: Row | undefined): number {
  return row?.kind === 'user' || row?.kind === 'assistant' ? MESSAGE_ROW_PX : LINE_ROW_PX;
}

export function Reader({ log, raw, isHeld, pointed, hrefOf }: Props): JSX.Element {
  const { records, conversation, loaded } = log;
  const { rows } = conversation;
  // Kept here, since a row that scrolls out of view is thrown away.
  const [toggled, setToggled] = useState<ReadonlySet<number>>(new Set());
  const toggle = useCallback((index: number): void => {
    setToggled((last) => new Set(last.has(index) ? [...last].filter((each) => each !== index) : [...last, index]));
  }, []);
  const target = useMemo(() => {
    if (!pointed || !loaded) return undefined;
    const index = raw ? records.findLastIndex(({ seq }) => seq <= pointed.seq) : conversation.indexOf(pointed.seq);
    setToggled((last) => new Set(last).add(index));
    return { index };
  }, [pointed, loaded]);

  if (!loaded)
    return <Loading what={records.length > 0 ? `Reading ${count(records.length)} events` : 'Reading the log'} />;
  if (!raw && rows.length === 0)
    return <Empty title="Nothing has been said yet">Messages appear here as they are written.</Empty>;

  const draw = (index: number): JSX.Element => {
    const common = { index, toggle, isOpen: toggled.has(index), isTarget: index === target?.index };
    if (raw) {
      const record = records[index] as SessionRecord;
      return <RecordRow key={index} {...common} item={record} href={hrefOf(record.seq)} />;
    }
    const row = rows[index] as Row;
    const continues = row.speaker === rows[index - 1]?.speaker;
    return (
      <ConversationRow
        key={index}
        {...common}
        item={row}
        href={hrefOf(row.seq)}
        continues={continues}
        isHeld={isHeld}
      />
    );
  };
  return (
    <VirtualList
      label={raw ? 'Events' : 'Conversation'}
      count={raw ? records.length : rows.length}
      estimate={(index) => (raw ? LINE_ROW_PX : heightOf(rows[index]))}
      draw={draw}
      target={target}
    />
  );
}
