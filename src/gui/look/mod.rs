//! How the window looks: tokens, the egui style made from them, small widgets and the wording of figures.
//!
//! Nothing here knows of experiments or runs.

pub mod form;
pub mod tokens;
pub mod widgets;

use std::sync::Arc;

use eframe::egui::{
    ColorImage, Context, FontData, FontDefinitions, FontFamily, IconData, Id, Image, Margin, Shadow, Stroke, Style,
    TextStyle, TextureFilter, TextureHandle, TextureOptions, Theme, Ui, Visuals, style::HandleShape, vec2,
};

pub use crate::format;
use tokens::{Colours, font, size, space};

pub fn icon() -> IconData {
    eframe::icon_data::from_png_bytes(include_bytes!("../../../assets/icon.png")).expect("the bundled icon is a PNG")
}

pub fn logo(ui: &mut Ui, side: f32) {
    let id = Id::unique("logo");
    let options = TextureOptions::LINEAR.with_mipmap_mode(Some(TextureFilter::Linear));
    let texture: TextureHandle =
        ui.data(|data| data.get_temp(id)).unwrap_or_else(|| ui.load_texture("logo", ColorImage::from(icon()), options));
    ui.add(Image::new((texture.id(), vec2(side, side))).alt_text("Tallow's candle"));
    ui.data_mut(|data| data.insert_temp(id, texture));
}

pub fn install(ctx: &Context) {
    ctx.set_fonts(fonts());
    let mut icons = egui_material_icons::font_insert();
    // Centres them on the capitals of our text.
    icons.data.tweak.y_offset_factor = 0.0;
    ctx.add_font(icons);
    for (theme, colours) in [(Theme::Dark, &tokens::DARK), (Theme::Light, &tokens::LIGHT)] {
        ctx.style_mut_of(theme, |style| {
            set_metrics(style);
            set_colours(&mut style.visuals, colours);
        });
    }
}

/// Ours, with egui's own behind them for the characters that the subsets lack.
fn fonts() -> FontDefinitions {
    let faces: [(&str, FontFamily, &'static [u8]); 3] = [
        ("Inter", FontFamily::Proportional, crate::compare::figure::FONT),
        ("Inter SemiBold", font::strong().family, include_bytes!("../../../assets/fonts/Inter-SemiBold.otf")),
        ("JetBrains Mono", FontFamily::Monospace, include_bytes!("../../../assets/fonts/JetBrainsMono-Regular.ttf")),
    ];
    let mut fonts = FontDefinitions::default();
    let fallbacks = fonts.families[&FontFamily::Proportional].clone();
    for (name, family, bytes) in faces {
        let mut data = FontData::from_static(bytes);
        // Puts code on the baseline of the text around it.
        data.tweak.y_offset_factor = if family == FontFamily::Monospace { 0.06 } else { 0.0 };
        fonts.font_data.insert(name.into(), Arc::new(data));
        fonts.families.entry(family).or_insert_with(|| fallbacks.clone()).insert(0, name.into());
    }
    fonts
}

fn set_metrics(style: &mut Style) {
    style.text_styles = [
        (TextStyle::Small, font::SMALL),
        (TextStyle::Body, font::BODY),
        (TextStyle::Button, font::BODY),
        (TextStyle::Monospace, font::CODE),
        (TextStyle::Heading, font::heading()),
    ]
    .into();
    style.interaction.selectable_labels = false;
    style.interaction.tooltip_delay = 0.35;
    let spacing = &mut style.spacing;
    spacing.item_spacing = vec2(space::NORMAL, space::TIGHT);
    spacing.button_padding = vec2(space::NORMAL, 3.0);
    spacing.interact_size = vec2(size::CONTROL, size::CONTROL);
    spacing.menu_margin = Margin::same(6);
    spacing.slider_width = 72.0;
    spacing.slider_rail_height = 3.0;
    spacing.tooltip_width = 440.0;
    spacing.scroll.bar_width = 7.0;
    spacing.scroll.fade.strength = 0.0;
}

fn set_colours(visuals: &mut Visuals, colours: &Colours) {
    let border = Stroke::new(1.0, colours.border);
    let widgets = &mut visuals.widgets;
    for (state, fill, text) in [
        (&mut widgets.noninteractive, colours.chrome, colours.text),
        (&mut widgets.inactive, colours.control, colours.text),
        (&mut widgets.hovered, colours.hovered, colours.text_strong),
        (&mut widgets.active, colours.hovered, colours.text_strong),
        (&mut widgets.open, colours.control, colours.text_strong),
    ] {
        (state.bg_fill, state.weak_bg_fill) = (fill, fill);
        state.fg_stroke = Stroke::new(1.0, text);
        state.bg_stroke = Stroke::NONE;
        state.corner_radius = size::CORNER.into();
        state.expansion = 0.0;
    }
    widgets.noninteractive.bg_stroke = border;

    visuals.panel_fill = colours.chrome;
    visuals.extreme_bg_color = colours.canvas;
    visuals.weak_text_color = Some(colours.text_weak);
    visuals.hyperlink_color = colours.accent_text;
    visuals.selection.bg_fill = colours.selected_text;
    visuals.selection.stroke = Stroke::new(1.0, colours.text_strong);
    visuals.window_fill = colours.raised;
    visuals.window_stroke = border;
    visuals.menu_corner_radius = size::CARD_CORNER.into();
    visuals.popup_shadow = Shadow { offset: [0, 4], blur: 16, spread: 0, color: colours.shadow };
    visuals.handle_shape = HandleShape::Circle;
    visuals.slider_trailing_fill = true;
    visuals.disabled_alpha = 0.4;
    visuals.text_cursor.stroke = Stroke::new(1.5, colours.accent_text);
    // A blinking cursor would keep an idle window drawing.
    visuals.text_cursor.blink = false;
}
