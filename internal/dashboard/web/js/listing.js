// An object's YAML with some lines marked, in a page or in the dialog.

import { get } from './api.js';
import { h, patch } from './dom.js';
import { objectName } from './format.js';
import { icon } from './icons.js';
import { notice } from './parts.js';

// A quoted string, a comment, a key before its colon, or YAML's punctuation.
const token = /("(?:[^"\\]|\\.)*"|'[^']*')|((?<!\S)#.*)|((?<![\w./-])[\w./-]+(?=:(?:\s|$)))|([{}[\],]|:(?=\s|$)|(?<=^\s*)-(?=\s))/g;
const tokenClasses = ['string', 'comment', 'key', 'mark'];

function coloured(line) {
  const parts = [];
  let end = 0;
  for (const match of line.matchAll(token)) {
    parts.push(line.slice(end, match.index), h('span', { class: tokenClasses[match.slice(1).findIndex(Boolean)] }, match[0]));
    end = match.index + match[0].length;
  }
  return [parts, line.slice(end)];
}

export const listingParams = ({ kind, group, namespace, name, field }) => ({ kind, group, namespace, name, field });

export function listingView(place, listing, error, ...actions) {
  const line = (text, i) => {
    const number = listing.first + i;
    return h(number >= listing.from && number <= listing.to ? 'mark.line' : 'span.line', { 'data-number': number }, coloured(text), '\n');
  };
  return h('figure.listing',
    h('figcaption', h('strong', place.kind), ' ', h('span', objectName(place)), ' ',
      h('small', listing && (listing.file ? `${listing.file}:${listing.from}` : 'as Clew has read it')), actions),
    error && notice('info', 'There is no YAML to show:', error.message),
    listing && h('pre', { tabindex: 0, role: 'region', 'aria-label': `YAML of ${place.kind} ${objectName(place)}, marked from line ${listing.from}` }, h('code', listing.lines.map(line))));
}

/** Scrolls the listing in an element, and not the page, to its mark. */
export function revealMark(element) {
  const mark = element.querySelector('mark');
  const text = mark?.closest('pre');
  text?.scrollTo(0, mark.offsetTop - text.clientHeight / 3);
}

async function openListing(place) {
  const dialog = document.getElementById('dialog');
  const [listing, error] = await get('/api/listing', listingParams(place)).then((answer) => [answer], (failure) => [undefined, failure]);
  patch(dialog, listingView(place, listing, error, h('button.plain', { 'aria-label': 'Close', onclick: () => dialog.close() }, icon('close'))));
  dialog.onclick = (event) => event.target === dialog && dialog.close();
  dialog.showModal();
  revealMark(dialog);
}

/** Names a place briefly: by its file and line, or else by its field. */
export const placeName = (place) => place.at?.replace(/^.*[\\/]/, '') || place.field?.replace(/^spec\./, '') || 'YAML';

/** Returns a button that shows a place in its YAML. */
export function placeButton(place, text = placeName(place)) {
  return h('button.place', { title: `Show the YAML of ${place.kind} ${objectName(place)}`, 'aria-haspopup': 'dialog', onclick: () => openListing(place) }, icon('file'), h('span', text));
}
