import { Component, type ComponentChildren, createRef, type JSX } from 'preact';
import { Icon } from './icon.js';

interface Props {
  label: string;
  /** Rows may change, and be added at the end. */
  count: number;
  /** The height of a row that has not been drawn yet. */
  estimate(index: number): number;
  /** One element, keyed, without margins. */
  draw(index: number): ComponentChildren;
  /** A row to bring into view, once for each object. Without one the list keeps to its end. */
  target?: { index: number };
}

interface State {
  first: number;
  end: number;
  following: boolean;
}

const OVERSCAN_PX = 500;
/** How far below the top a target is shown. The row at this line keeps its place when others change height. */
const READING_LINE_PX = 72;
const AT_END_PX = 8;

/** Draws only the rows near the view, whatever their heights. */
export class VirtualList extends Component<Props, State> {
  override state: State = { first: 0, end: 0, following: true };
  readonly #scroller = createRef<HTMLElement>();
  readonly #space = createRef<HTMLDivElement>();
  readonly #window = createRef<HTMLDivElement>();
  readonly #heights: number[] = [];
  /** The top of each row, then the bottom of the last. */
  readonly #tops: number[] = [0];
  readonly #resizes = new ResizeObserver(() => this.#layOut());
  #following = true;
  #reached: Props['target'];
  #scrollTop = 0;
  #drawnFirst = 0;

  override componentDidMount(): void {
    for (const { current } of [this.#scroller, this.#window]) this.#resizes.observe(current as HTMLElement);
    this.#layOut();
    if (!document.activeElement?.matches('input, textarea, button')) this.#scroller.current?.focus();
  }

  override componentDidUpdate(): void {
    this.#layOut();
  }

  override componentWillUnmount(): void {
    this.#resizes.disconnect();
  }

  #indexAt(y: number): number {
    let [low, high] = [0, Math.max(0, this.#heights.length - 1)];
    while (low < high) {
      const middle = (low + high + 1) >>> 1;
      if (this.#topOf(middle) <= y) low = middle;
      else high = middle - 1;
    }
    return low;
  }

  #topOf(index: number): number {
    return this.#tops[index] ?? 0;
  }

  #measure(rows: HTMLCollection): void {
    const heights = this.#heights;
    let changed = heights.length;
    while (heights.length < this.props.count) heights.push(this.props.estimate(heights.length));
    [...rows].forEach((row, offset) => {
      const index = this.#drawnFirst + offset;
      const { height } = row.getBoundingClientRect();
      if (Math.abs(height - (heights[index] ?? 0)) < 0.5) return;
      heights[index] = height;
      changed = Math.min(changed, index);
    });
    for (let index = changed; index < heights.length; index++) {
      this.#tops[index + 1] = this.#topOf(index) + (heights[index] ?? 0);
    }
  }

  #layOut(): void {
    const [scroller, space, window] = [this.#scroller.current, this.#space.current, this.#window.current];
    if (!scroller || !space || !window) return;
    const { scrollTop, scrollHeight, clientHeight } = scroller;
    const atEnd = scrollHeight - scrollTop - clientHeight < AT_END_PX;
    if (scrollTop < this.#scrollTop && !atEnd) this.#following = false;
    else if (scrollTop > this.#scrollTop && atEnd) this.#following = true;

    const anchor = scrollTop === 0 ? 0 : this.#indexAt(scrollTop + READING_LINE_PX + 1);
    const before = this.#topOf(anchor);
    this.#measure(window.children);
    space.style.height = `${this.#tops.at(-1)}px`;
    window.style.transform = `translateY(${this.#topOf(this.#drawnFirst)}px)`;

    const { target } = this.props;
    if (target && target !== this.#reached) {
      this.#reached = target;
      this.#following = false;
      scroller.scrollTop = this.#topOf(target.index) - READING_LINE_PX;
    } else if (this.#following) scroller.scrollTop = scroller.scrollHeight;
    else if (this.#topOf(anchor) !== before) scroller.scrollTop = scrollTop + this.#topOf(anchor) - before;
    this.#scrollTop = scroller.scrollTop;

    const first = this.#indexAt(this.#scrollTop - OVERSCAN_PX);
    const end = Math.min(this.props.count, this.#indexAt(this.#scrollTop + clientHeight + OVERSCAN_PX) + 1);
    const following = this.#following || scroller.scrollHeight - this.#scrollTop - clientHeight < AT_END_PX;
    const { state } = this;
    if (first !== state.first || end !== state.end || following !== state.following) {
      this.setState({ first, end, following });
    }
  }

  #jump(to: 'start' | 'end'): void {
    const scroller = this.#scroller.current as HTMLElement;
    this.#following = to === 'end';
    scroller.focus();
    if (to === 'start') scroller.scrollTop = 0;
    this.#layOut();
  }

  /** The browser's own jumps are animated, and fall short as rows are measured on the way. */
  readonly #onKey = (event: KeyboardEvent): void => {
    if (event.key !== 'Home' && event.key !== 'End') return;
    event.preventDefault();
    this.#jump(event.key === 'Home' ? 'start' : 'end');
  };

  render(): JSX.Element {
    const { first, end, following } = this.state;
    this.#drawnFirst = first;
    return (
      <div class="virtual-frame">
        <section
          class="virtual"
          ref={this.#scroller}
          aria-label={this.props.label}
          // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard can scroll only what has the focus
          tabIndex={0}
          onScroll={() => this.#layOut()}
          onKeyDown={this.#onKey}
          // Whoever unfolds a row wants to read it, not to be carried on.
          onClick={(event) => {
            if ((event.target as HTMLElement).closest('button')) this.#following = false;
          }}
        >
          <div ref={this.#space}>
            <div ref={this.#window}>
              {Array.from({ length: end - first }, (_, offset) => this.props.draw(first + offset))}
            </div>
          </div>
        </section>
        {!following && (
          <button type="button" class="button to-end" onClick={() => this.#jump('end')}>
            <Icon name="down" /> Latest
          </button>
        )}
      </div>
    );
  }
}
