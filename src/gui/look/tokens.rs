//! Every colour, distance and type size of the window, named by purpose. Views hold no such values of their own.

use eframe::egui::{Color32, FontFamily, FontId, Ui};

pub mod space {
    pub const TIGHT: f32 = 4.0;
    pub const NORMAL: f32 = 8.0;
    pub const WIDE: f32 = 12.0;
    pub const SECTION: f32 = 24.0;
}

pub mod size {
    /// The height of buttons and list rows.
    pub const CONTROL: f32 = 24.0;
    /// The height of a pane's header.
    pub const HEADER: f32 = 34.0;
    pub const MENU_BAR: f32 = 40.0;
    pub const STATUS_BAR: f32 = 28.0;
    /// The width of the list of experiments, until it is dragged.
    pub const LIST: f32 = 230.0;
    /// The width that one worker's figures take, and that of the bar among them.
    pub const WORKER: f32 = 350.0;
    pub const SHARES: f32 = 110.0;
    pub const ICON: f32 = 16.0;
    pub const CODE_LINE: f32 = 19.0;
    pub const CORNER: u8 = 5;
    pub const CARD_CORNER: u8 = 8;
}

pub mod font {
    use super::{FontFamily, FontId};

    pub const STRONG_FAMILY: &str = "strong";

    pub const BODY: FontId = FontId::proportional(12.5);
    pub const SMALL: FontId = FontId::proportional(11.0);
    pub const CODE: FontId = FontId::monospace(12.0);
    /// For figures that change or stand in columns.
    pub const FIGURES: FontId = FontId::monospace(11.0);

    pub fn strong() -> FontId {
        strong_at(BODY.size)
    }

    pub fn heading() -> FontId {
        strong_at(15.0)
    }

    pub fn title() -> FontId {
        strong_at(26.0)
    }

    fn strong_at(size: f32) -> FontId {
        FontId::new(size, FontFamily::Name(STRONG_FAMILY.into()))
    }
}

/// For pictures of activations and weights, which are the same in both themes.
pub mod heat {
    use super::{Color32, rgb};

    pub const ZERO: Color32 = rgb(0x0b0c0f);
    pub const POSITIVE: Color32 = rgb(0xffc069);
    pub const NEGATIVE: Color32 = rgb(0x5aa7ff);
    pub const BROKEN: Color32 = rgb(0xff3355);
    pub const GAP: Color32 = rgb(0x565b66);
}

pub const RUN_COLOURS: usize = 8;

pub struct Colours {
    /// Behind bars and the list.
    pub chrome: Color32,
    /// Behind the editor and the charts.
    pub canvas: Color32,
    /// Behind menus, dialogs and cards.
    pub raised: Color32,
    pub control: Color32,
    pub hovered: Color32,
    pub selected: Color32,
    pub selected_text: Color32,
    pub current_line: Color32,
    pub border: Color32,
    pub grid: Color32,
    pub shadow: Color32,

    pub text_strong: Color32,
    pub text: Color32,
    pub text_weak: Color32,
    pub text_faint: Color32,

    /// The fill of the one button that a view suggests.
    pub accent: Color32,
    pub on_accent: Color32,
    pub accent_text: Color32,
    pub success: Color32,
    pub warning: Color32,
    pub error: Color32,

    pub code_comment: Color32,
    pub code_table: Color32,
    pub code_function: Color32,
    pub code_string: Color32,
    pub code_number: Color32,

    /// Neighbours differ in lightness as well as hue, for colour-blind readers.
    pub runs: [Color32; RUN_COLOURS],
}

const fn rgb(hex: u32) -> Color32 {
    let [_, red, green, blue] = hex.to_be_bytes();
    Color32::from_rgb(red, green, blue)
}

pub const DARK: Colours = Colours {
    chrome: rgb(0x17191d),
    canvas: rgb(0x101114),
    raised: rgb(0x1e2126),
    control: rgb(0x2b2f36),
    hovered: rgb(0x363a43),
    selected: rgb(0x2a2e36),
    selected_text: rgb(0x2b4468),
    current_line: rgb(0x181a1f),
    border: rgb(0x292c33),
    grid: rgb(0x1e2025),
    shadow: Color32::from_black_alpha(110),

    text_strong: rgb(0xf1f2f4),
    text: rgb(0xc9ccd3),
    text_weak: rgb(0x8f95a1),
    text_faint: rgb(0x5f6570),

    accent: rgb(0xf5a83a),
    on_accent: rgb(0x221602),
    accent_text: rgb(0xf5b455),
    success: rgb(0x5cc48d),
    warning: rgb(0xe8b84f),
    error: rgb(0xf47272),

    code_comment: rgb(0x767d8a),
    code_table: rgb(0xf0b764),
    code_function: rgb(0x7db5f7),
    code_string: rgb(0x98c98c),
    code_number: rgb(0xcba1ee),

    runs: [
        rgb(0x5aa7ff),
        rgb(0xff9d52),
        rgb(0x3fcfa5),
        rgb(0xf07fbd),
        rgb(0xe3d35a),
        rgb(0xa58cff),
        rgb(0x6fdbee),
        rgb(0xb9a08a),
    ],
};

pub const LIGHT: Colours = Colours {
    chrome: rgb(0xf5f5f6),
    canvas: rgb(0xffffff),
    raised: rgb(0xffffff),
    control: rgb(0xe9eaed),
    hovered: rgb(0xdddfe3),
    selected: rgb(0xe3e5e9),
    selected_text: rgb(0xc5dcfb),
    current_line: rgb(0xf6f7f9),
    border: rgb(0xdfe0e4),
    grid: rgb(0xeeeff1),
    shadow: Color32::from_black_alpha(30),

    text_strong: rgb(0x121419),
    text: rgb(0x33373f),
    text_weak: rgb(0x666c78),
    text_faint: rgb(0x9ba0aa),

    accent: rgb(0xf7ac3d),
    on_accent: rgb(0x221602),
    accent_text: rgb(0xa85f00),
    success: rgb(0x1b8450),
    warning: rgb(0x9c6a00),
    error: rgb(0xcf3038),

    code_comment: rgb(0x777e8a),
    code_table: rgb(0xa85a00),
    code_function: rgb(0x1660c4),
    code_string: rgb(0x2b7a36),
    code_number: rgb(0x8640c0),

    runs: [
        rgb(0x1f74dd),
        rgb(0xe56f12),
        rgb(0x0b9a76),
        rgb(0xcf4494),
        rgb(0xa38d00),
        rgb(0x7354dd),
        rgb(0x1499b4),
        rgb(0x84684e),
    ],
};

/// The colours of the theme that `ui` is drawn in.
pub fn colours(ui: &Ui) -> &'static Colours {
    if ui.visuals().dark_mode { &DARK } else { &LIGHT }
}
