//! Decodes an image and draws it in half blocks, two pixels to a cell, which any terminal can show.

use std::io::Cursor;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use image::{DynamicImage, ImageDecoder, ImageError, ImageReader, RgbaImage};
use ratatui::style::{Color, Style};
use ratatui::text::Span;

use crate::glyph::{self, UPPER_HALF};

const MOST_PIXELS: u64 = 40_000_000;
/// No more is kept of an image than a large terminal shows.
const KEPT_SIZE: (u32, u32) = (256, 128);
/// Stand-ins for colours where there are none, from dark to light.
const SHADES: &[u8] = b" .:-=+*#%@";

static HAS_TRUE_COLOUR: LazyLock<bool> =
    LazyLock::new(|| std::env::var("COLORTERM").is_ok_and(|it| it == "truecolor" || it == "24bit"));

pub struct Picture {
    /// The width and height of the original.
    pub size: (u32, u32),
    pixels: RgbaImage,
}

impl Picture {
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let explained = |error| match error {
            ImageError::Unsupported(_) => anyhow!("not a PNG, JPEG, GIF or WebP that can be shown"),
            error => anyhow!("cannot be shown: {error}"),
        };
        let reader = ImageReader::new(Cursor::new(bytes)).with_guessed_format()?;
        let mut decoder = reader.into_decoder().map_err(explained)?;
        let (width, height) = decoder.dimensions();
        ensure!(
            (1..=MOST_PIXELS).contains(&(u64::from(width) * u64::from(height))),
            "{width}x{height} is not shown; the limit is {} million pixels",
            MOST_PIXELS / 1_000_000
        );
        let orientation = decoder.orientation().map_err(explained)?;
        let mut image = DynamicImage::from_decoder(decoder).map_err(explained)?;
        if width > KEPT_SIZE.0 || height > KEPT_SIZE.1 {
            image = image.thumbnail(KEPT_SIZE.0, KEPT_SIZE.1);
        }
        image.apply_orientation(orientation);
        Ok(Self { size: (width, height), pixels: image.into_rgba8() })
    }

    /// The width and height in pixels at which it fits `room`, which is columns and rows.
    fn fitted(&self, (columns, rows): (usize, usize)) -> (u32, u32) {
        let (width, height) = (f64::from(self.pixels.width()), f64::from(self.pixels.height()));
        let scale = (columns as f64 / width).min(rows as f64 * 2.0 / height).min(1.0);
        let scaled = |length: f64| (length * scale).round().max(1.0) as u32;
        (scaled(width), scaled(height))
    }

    pub fn rows(&self, room: (usize, usize)) -> usize {
        self.fitted(room).1.div_ceil(2) as usize
    }

    /// The cells of one row. There are none below the picture.
    pub fn row(&self, row: usize, room: (usize, usize)) -> Vec<Span<'static>> {
        let (size, y) = (self.fitted(room), row as u32 * 2);
        let is_colourless = glyph::is_colourless();
        let cell = |x| {
            let upper = self.average((x, y), size);
            let lower = (y + 1 < size.1).then(|| self.average((x, y + 1), size));
            if is_colourless {
                return shade(upper).to_string().into();
            }
            // In ASCII mode the cell is a space, so only its background shows.
            let lower = if glyph::is_ascii() { Some(upper) } else { lower };
            let style = Style { fg: Some(colour(upper)), bg: lower.map(colour), ..Style::new() };
            Span::styled(UPPER_HALF.text(), style)
        };
        (0..size.0).filter(|_| y < size.1).map(cell).collect()
    }

    /// The colour at a point when drawn at `size`. What is transparent shows a chequerboard.
    fn average(&self, (x, y): (u32, u32), size: (u32, u32)) -> [u8; 3] {
        let span = |at: u32, shown: u32, all: u32| at * all / shown..(at + 1) * all / shown;
        let behind = if (x / 2 + y / 2) % 2 == 0 { 0x80 } else { 0x9e };
        let (mut sums, mut count) = ([0; 3], 0);
        for row in span(y, size.1, self.pixels.height()) {
            for column in span(x, size.0, self.pixels.width()) {
                let [channels @ .., alpha] = self.pixels.get_pixel(column, row).0.map(u32::from);
                for (sum, channel) in sums.iter_mut().zip(channels) {
                    *sum += (channel * alpha + behind * (255 - alpha)) / 255;
                }
                count += 1;
            }
        }
        sums.map(|sum: u32| (sum / count.max(1)) as u8)
    }
}

fn shade([red, green, blue]: [u8; 3]) -> char {
    let light = (3 * usize::from(red) + 6 * usize::from(green) + usize::from(blue)) / 10;
    SHADES[light * SHADES.len() / 256].into()
}

fn colour(rgb: [u8; 3]) -> Color {
    if *HAS_TRUE_COLOUR { Color::Rgb(rgb[0], rgb[1], rgb[2]) } else { Color::Indexed(nearest(rgb)) }
}

/// The nearest of xterm's 256 colours: a cube of six levels from 16, and 24 greys from 232.
fn nearest(rgb: [u8; 3]) -> u8 {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let steps = rgb.map(|it| (0..6).min_by_key(|step| level(*step).abs_diff(it)).unwrap_or(0));
    let mean = rgb.iter().map(|it| u32::from(*it)).sum::<u32>() / 3;
    let grey = (mean.saturating_sub(3) / 10).min(23) as u8;
    let distance = |other: [u8; 3]| -> u32 {
        rgb.iter().zip(other).map(|(a, b)| u32::from(a.abs_diff(b)).pow(2)).sum()
    };
    match distance(steps.map(level)) <= distance([8 + 10 * grey; 3]) {
        true => 16 + 36 * steps[0] + 6 * steps[1] + steps[2],
        false => 232 + grey,
    }
}

#[cfg(test)]
mod tests {
    use image::ImageFormat::{Gif, Jpeg, Png, WebP};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn an_image_fits_its_room_and_a_damaged_one_does_no_harm(
            format in prop::sample::select(vec![Gif, Jpeg, Png, WebP]),
            size in (1..24u32, 1..24u32),
            room in (1..30usize, 1..12usize),
            kept in any::<prop::sample::Index>(),
        ) {
            let mut file = Cursor::new(Vec::new());
            DynamicImage::new_rgb8(size.0, size.1).write_to(&mut file, format).unwrap();
            let file = file.into_inner();
            let picture = Picture::decode(&file).unwrap();
            let rows = picture.rows(room);
            prop_assert_eq!(picture.size, size);
            prop_assert!((1..=room.1).contains(&rows));
            prop_assert!((0..rows).all(|row| (1..=room.0).contains(&picture.row(row, room).len())));
            prop_assert!(picture.row(rows, room).is_empty());
            let cut_short = Picture::decode(&file[..kept.index(file.len())]);
            prop_assert!(cut_short.ok().is_none_or(|picture| picture.size == size));
        }
    }
}
