#!/usr/bin/env bash
# Makes every file in this folder, and resumes if interrupted. `networks` needs a GPU, and the rest
# about six CPU hours.
#   results/make.sh STEP...    steps: networks compare ablate plots papers tracking
# RAYTRACED names the folder of raytraced-16x16-4bit.npy and raytraced-16x16-channels.npy (docs/results.md).
# ROUTES names the folder of routes (docs/tracking.md).
set -euo pipefail
cd "$(dirname "$0")"

network() {
    local folder=networks/$1
    shift
    [ -e "$folder/manifest.json" ] || psilink train "$@" --size paper --learning-rate 0.0005 --device cuda --out "$folder"
}

networks() {
    for codec in gapscn s-gapscn; do
        for bits_per_symbol in 2 4 8; do
            network $codec-$bits_per_symbol --codec $codec --cr 1/$bits_per_symbol \
                --snr 15 15 --channel rayleigh --steps 8000 --batch 128
        done
    done
    network prompt --codec prompt --snr 5 25 --steps 18000 --batch 256
}

compare_on() {
    local name=$1 sweep=(--fading "fast,block" --snr-error "0,-5" --frames 700 ${WORKERS:+--workers "$WORKERS"})
    shift
    [ -e "$name-short.json" ] || psilink evaluate "$@" "${sweep[@]}" --out "$name-short.json" \
        --codec beam,beam-list,kronecker,codebook --symbols 12,16,20,26,36,52,72,128
    [ -e "$name-long.json" ] || psilink evaluate "$@" "${sweep[@]}" --out "$name-long.json" \
        --codec low-rank,per-element,analog,packed --symbols 64,128,192,256,320,448
    [ -e "$name-margin.json" ] || psilink evaluate "$@" --snr 10 --snr-error 0,5 --frames 700 --out "$name-margin.json" \
        --codec beam-list --symbols 52
    [ -e "$name-prompt.json" ] || psilink evaluate "$@" "${sweep[@]}" --out "$name-prompt.json" \
        --codec prompt --symbols 12,16,26,36,52,72,128,192,256
    [ -e "$name-networks.json" ] || psilink evaluate "$@" "${sweep[@]}" --out "$name-networks.json" --model networks \
        --codec prompt,gapscn,s-gapscn --symbols 26,36,52,72,128,192,256
}

compare() {
    compare_on multipath --scenario multipath --count 350
    ln -sf "$RAYTRACED"/raytraced-16x16-{4bit,channels}.npy .
    compare_on raytraced raytraced-16x16-4bit.npy --bits 4 --channels raytraced-16x16-channels.npy
    rm raytraced-16x16-{4bit,channels}.npy
}

ablate() {
    psilink evaluate --scenario twohop --count 200 --frames 800 --out ablation.json ${WORKERS:+--workers "$WORKERS"} \
        --codec beam,beam-no-prompt,beam-fixed-rule,beam-no-gates --symbols 26,52,96 --snr 0,5,15,25 \
        --channel rayleigh,awgn
}

plots() {
    local files=({multipath,raytraced}-{short,long,prompt,networks}.json)
    psilink plot "${files[@]}" --where fading=fast --where snr_db=15 --out headline.png
    psilink plot "${files[@]}" --where fading=fast --where snr_db=15 --y power_loss_db --out received-power.png
    psilink plot "${files[@]}" --where fading=fast --where snr_db=10 --out worse-than-believed.png
    psilink plot "${files[@]}" --where fading=block --where snr_db=15 --y share_over_3db --out block-fading.png
}

papers() {
    psilink reproduce --budget standard --out papers
}

tracking() {
    python tracking.py "$ROUTES"
}

for step in "$@"; do "$step"; done
