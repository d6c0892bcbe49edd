// WORK(kind, nanoseconds): each kind of work that the cost model counts, and the time that one takes.
//
// Counts are of cells, unless the note names something else. A kind that ends in PastL1, PastL2 or
// PastL3 counts only the share that is expected to miss that cache.
//
// `make fit-costs` prints these lines with weights for the machine that it runs on. These were fitted
// with AVX2 on one Zen 3 core, by non-negative least squares on relative error over random shapes.
WORK(kButterflyCycles, 0.342)         // cycles that the factorings predict
WORK(kButterflyCyclesPastL1, 0.168)
WORK(kPlanes, 126)                    // planes transformed
WORK(kLines, 1.89)                    // lines transformed
WORK(kMoved, 0)                       // copied between a tensor and a tile
WORK(kMovedPastL1, 1.67)
WORK(kMovedPastL3, 0)
WORK(kRowPieces, 6.66)                // parts of rows fetched from main memory
WORK(kTransposed, 2.27)               // transposed between strips and bands
WORK(kTransposedPastL1, 0.961)
WORK(kTransposedPastL2, 2.41)
WORK(kTransposedPastL3, 12)
WORK(kTwisted, 1.94)                  // multiplied by the twist of a folded signal
WORK(kSpectrumPastL2, 0)              // of spectra, read by a fused product or written
WORK(kSpectrumPastL3, 7.52)
WORK(kStacked, 0)                     // gathered from a stack of planes, or scattered to it
WORK(kStackedPastL2, 0)
WORK(kStackedPastL3, 4.87)
WORK(kProducts, 1.26)                 // complex multiply-adds of the sum over channels
WORK(kSums, 4.13)                     // results of that sum
WORK(kFiltersRead, 3.06)              // of spectra, read by that sum
WORK(kFiltersReadPastL3, 1.42)
WORK(kFiltersWritten, 9.63)           // of spectra, written for that sum
WORK(kFiltersWrittenPastL3, 6.75)
WORK(kPatches, 50)                    // direct: patches
WORK(kPatchVectors, 1)                // direct: vectors copied in or stored
WORK(kBlockRows, 1)                   // direct: input rows, for each block
WORK(kBlockTaps, 0.5)                 // direct: taps, for each block
WORK(kBlockLoads, 0.2)                // direct: loads of samples and weights
