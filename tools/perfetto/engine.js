// Runs the WebAssembly build of Perfetto's trace processor, and speaks its protobuf RPC.
'use strict';
const fs = require('fs');
const path = require('path');
const vm = require('vm');

// The method numbers of trace_processor.proto.
const APPEND = 1;
const FINALIZE = 2;
const QUERY = 3;

function varint(n) {
  const bytes = [];
  for (; n > 127; n >>>= 7) bytes.push((n & 127) | 128);
  return Buffer.from([...bytes, n]);
}
const intField = (id, n) => Buffer.concat([varint(id << 3), varint(n)]);
const bytesField = (id, b) => Buffer.concat([varint((id << 3) | 2), varint(b.length), b]);

function readVarint(cursor) {
  for (let value = 0n, shift = 0n; ; shift += 7n) {
    const byte = cursor.buf.readUInt8(cursor.at++);
    value |= BigInt(byte & 127) << shift;
    if (byte < 128) return value;
  }
}

// Returns a lookup from a field number to the list of that field's values.
function decode(buf) {
  const found = {}, cursor = { buf, at: 0 };
  while (cursor.at < buf.length) {
    const tag = Number(readVarint(cursor));
    let value = readVarint(cursor); // replies hold only varint and length-delimited fields
    if ((tag & 7) === 2) value = buf.subarray(cursor.at, (cursor.at += Number(value)));
    (found[tag >> 3] ??= []).push(value);
  }
  return (id) => found[id] ?? [];
}

// The engine expects a browser worker, so it gets the few objects of one that it touches.
async function startEngine(dir) {
  class FileRequest {
    open(_method, name) { this.name = path.basename(name); }
    send() { this.response = fs.readFileSync(path.join(dir, this.name)); }
  }
  const scope = {
    self: { location: { href: '' } }, WorkerGlobalScope: class {}, XMLHttpRequest: FileRequest,
    process: undefined, crypto: require('crypto').webcrypto, console: { log() {}, warn() {}, error() {} },
  };
  const source = fs.readFileSync(path.join(dir, 'engine_bundle.js'), 'utf8');
  vm.compileFunction(source, Object.keys(scope))(...Object.values(scope));
  await new Promise(setImmediate);
  let replies, seq = 0;
  const port = { postMessage: (bytes) => replies.push(bytes) };
  scope.self.onmessage({ data: port });
  return (method, argument = Buffer.alloc(0)) => {
    replies = [];
    port.onmessage({ data: bytesField(1, Buffer.concat([intField(1, seq++), intField(2, method), argument])) });
    const messages = decode(Buffer.concat(replies))(1).map(decode);
    for (const m of messages) {
      const errors = [...m(5), ...[...m(201), ...m(203)].flatMap((r) => decode(r)(2)), ...m(212).flatMap((r) => decode(r)(1))];
      if (errors.join('')) throw new Error(errors.join('; '));
    }
    return messages;
  };
}

// Returns the header row, then the data rows.
function query(call, sql) {
  const results = call(QUERY, bytesField(103, bytesField(1, Buffer.from(sql)))).flatMap((m) => m(203)).map(decode);
  const rows = [results.flatMap((r) => r(1)).map(String)];
  for (const batch of results.flatMap((r) => r(3)).map(decode)) {
    const ints = { buf: Buffer.concat(batch(2)), at: 0 }, floats = Buffer.concat(batch(3));
    const strings = Buffer.concat(batch(5)).toString().split('\0');
    let f = 0, s = 0, b = 0;
    const next = {
      1: () => '', 2: () => BigInt.asIntN(64, readVarint(ints)), 3: () => floats.readDoubleLE(8 * f++),
      4: () => strings[s++], 5: () => batch(4)[b++].toString('hex'),
    };
    for (const type of Buffer.concat(batch(1))) {
      if (rows.at(-1).length === rows[0].length) rows.push([]);
      rows.at(-1).push(String(next[type]()));
    }
  }
  return rows;
}

// Loads a trace, and returns a function from SQL to rows.
async function load(engineFolder, trace) {
  const file = fs.openSync(trace, 'r');
  const call = await startEngine(engineFolder);
  const chunk = Buffer.alloc(8 << 20);
  let size = 0;
  for (let n; (n = fs.readSync(file, chunk)); size += n) call(APPEND, bytesField(101, chunk.subarray(0, n)));
  if (!size) throw new Error('the trace is empty');
  call(FINALIZE);
  return (sql) => query(call, sql);
}

module.exports = { load };
