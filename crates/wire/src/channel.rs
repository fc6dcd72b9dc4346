//! One connection's bytes as numbered packets, in both directions.

use crate::compression::Compression;
use crate::encoding::Reader;
use crate::{Capabilities, ProtocolError};

/// A longer packet is sent in frames of this size and a last, shorter one.
pub(crate) const FRAME_BYTES_MAX: usize = 0xff_ffff;
const HEADER_BYTES: usize = 4;
const COMPRESSED_HEADER_BYTES: usize = 7;
/// What a buffer shrinks back to, so that an idle connection does not keep its largest packet's memory.
const IDLE_BUFFER_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Channel {
    pub(crate) capabilities: Capabilities,
    compression: Option<Compression>,
    /// The number of the next frame, in either direction. With compression, of the next compressed frame.
    sequence: u8,
    /// The number of the next frame that is written inside a compressed one.
    inner_sequence: u8,
    incoming: Buffer,
    compressed_incoming: Buffer,
    outgoing: Vec<u8>,
    compressed_outgoing: Vec<u8>,
}

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    read_count: usize,
}

impl Buffer {
    fn unread(&self) -> Reader<'_> {
        Reader(&self.bytes[self.read_count..])
    }

    fn for_appending(&mut self) -> &mut Vec<u8> {
        self.bytes.drain(..std::mem::take(&mut self.read_count));
        if self.bytes.is_empty() {
            self.bytes.shrink_to(IDLE_BUFFER_BYTES);
        }
        &mut self.bytes
    }
}

impl Channel {
    pub fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    /// Call when the answer to the login has been sent: what follows it is compressed, if the client asked.
    pub fn start_compression(&mut self) {
        self.compression = Compression::chosen_by(self.capabilities);
    }

    /// Each command numbers its frames from zero. Call once the answer to the last has been sent.
    pub fn expect_command(&mut self) {
        self.sequence = 0;
    }

    /// Where to append bytes from the client.
    pub fn receiving_buffer(&mut self) -> &mut Vec<u8> {
        if self.compression.is_some() { &mut self.compressed_incoming } else { &mut self.incoming }.for_appending()
    }

    /// After `receive` has said false: how many more bytes of an uncompressed frame are certain to come.
    pub fn bytes_missing(&self) -> usize {
        let held = self.incoming.unread().0.len();
        HEADER_BYTES + self.incoming.unread().integer(3).map_or(0, |length| length as usize) - held
    }

    /// Moves received frames to the end of `payload`, which starts empty. True once it holds a whole packet.
    pub fn receive(&mut self, payload: &mut Vec<u8>, bytes_max: usize) -> Result<bool, ProtocolError> {
        loop {
            let mut unread = self.incoming.unread();
            if let (Ok(length), Ok(sequence)) = (unread.integer(3), unread.integer(1)) {
                let length = length as usize;
                if payload.len() + length > bytes_max {
                    return self.count_plain_frame(sequence as u8).and(Err(ProtocolError::TooLarge));
                }
                if let Ok(frame) = unread.bytes(length) {
                    payload.extend_from_slice(frame);
                    self.incoming.read_count += HEADER_BYTES + length;
                    self.count_plain_frame(sequence as u8)?;
                    if length < FRAME_BYTES_MAX {
                        return Ok(true);
                    }
                    continue;
                }
            }
            if !self.decompress_frame()? {
                return Ok(false);
            }
        }
    }

    /// MySQL does not check the numbers inside compressed frames, and clients differ on them.
    fn count_plain_frame(&mut self, sequence: u8) -> Result<(), ProtocolError> {
        if self.compression.is_some() { Ok(()) } else { self.count_frame(sequence) }
    }

    fn count_frame(&mut self, sequence: u8) -> Result<(), ProtocolError> {
        let expected = std::mem::replace(&mut self.sequence, sequence.wrapping_add(1));
        self.inner_sequence = self.sequence;
        if sequence == expected { Ok(()) } else { Err(ProtocolError::OutOfOrder) }
    }

    /// Whether there was a whole compressed frame.
    fn decompress_frame(&mut self) -> Result<bool, ProtocolError> {
        let mut unread = self.compressed_incoming.unread();
        let header = (unread.integer(3), unread.integer(1), unread.integer(3));
        let (Some(compression), (Ok(length), Ok(sequence), Ok(plain_length))) = (self.compression, header) else {
            return Ok(false);
        };
        let Ok(frame) = unread.bytes(length as usize) else { return Ok(false) };
        compression.decompress(frame, plain_length as usize, self.incoming.for_appending())?;
        self.compressed_incoming.read_count += COMPRESSED_HEADER_BYTES + length as usize;
        self.count_frame(sequence as u8).map(|()| true)
    }

    /// Queues the packet that `write` appends.
    #[inline]
    pub(crate) fn send(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let start = self.outgoing.len();
        self.outgoing.extend_from_slice(&[0; HEADER_BYTES]);
        write(&mut self.outgoing);
        let length = self.outgoing.len() - start - HEADER_BYTES;
        if length < FRAME_BYTES_MAX {
            let header = self.header(length);
            return self.outgoing[start..start + HEADER_BYTES].copy_from_slice(&header);
        }
        let packet = self.outgoing.split_off(start);
        let empty_last = length.is_multiple_of(FRAME_BYTES_MAX).then_some(&[][..]);
        for frame in packet[HEADER_BYTES..].chunks(FRAME_BYTES_MAX).chain(empty_last) {
            let header = self.header(frame.len());
            self.outgoing.extend_from_slice(&header);
            self.outgoing.extend_from_slice(frame);
        }
    }

    fn header(&mut self, length: usize) -> [u8; HEADER_BYTES] {
        let sequence = if self.compression.is_some() { &mut self.inner_sequence } else { &mut self.sequence };
        let header = length as u32 | u32::from(*sequence) << 24;
        *sequence = sequence.wrapping_add(1);
        header.to_le_bytes()
    }

    pub fn queued_bytes(&self) -> usize {
        self.outgoing.len()
    }

    /// The bytes for the client. Call `mark_sent` once they are written.
    pub fn bytes_to_send(&mut self) -> &[u8] {
        let Some(compression) = self.compression else { return &self.outgoing };
        for plain in self.outgoing.chunks(FRAME_BYTES_MAX) {
            let compressed = compression.compress(plain);
            let (frame, plain_length) = compressed.as_deref().map_or((plain, 0), |frame| (frame, plain.len()));
            self.compressed_outgoing.extend_from_slice(&frame.len().to_le_bytes()[..3]);
            self.compressed_outgoing.push(self.sequence);
            self.compressed_outgoing.extend_from_slice(&plain_length.to_le_bytes()[..3]);
            self.compressed_outgoing.extend_from_slice(frame);
            self.sequence = self.sequence.wrapping_add(1);
        }
        self.outgoing.clear();
        &self.compressed_outgoing
    }

    pub fn mark_sent(&mut self) {
        for buffer in [&mut self.outgoing, &mut self.compressed_outgoing] {
            buffer.clear();
            buffer.shrink_to(IDLE_BUFFER_BYTES);
        }
    }
}
