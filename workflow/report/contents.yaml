# The report's sections, in order. Each table and figure has a title, and a sentence on how to read it.
sections:
  Claims: # the page opens with these, so it does not list them again
    report:
      - The whole report
      - One page with the answers, the verdicts, and every table and figure.
    table_claims:
      - The verdicts
      - Each row sets a published figure beside ours, and judges it by its sign and its size.
  Planning:
    figure_contrasts:
      - QP against each method
      - Each mark is QP's success minus another method's on the same episodes; a bar that crosses 0 leaves open which is ahead.
    table_main:
      - Success, reference policies and IQD
      - Compare a method with simulator-cem, which plans as it does but on the true simulator; the cued column shows whether it remembers, and an IQD counts only below its chance level.
    table_leads:
      - Each method against each other
      - The second and fourth answers come from these leads, whose intervals are widened as the verdicts' are.
    figure_curves:
      - Learning curves
      - On id and delay, a curve above the memoryless line uses the cue; one that is still rising was stopped early.
    figure_severity:
      - Success as a shift grows harder
      - A method is more robust if its line stays up further to the right; one that starts low never learned the task.
    table_severity:
      - The graded shifts
      - A contrast of areas includes any lead on id, so read it beside that column.
    table_selection:
      - The coefficient sweep
      - Each method trains at the coefficient with its best mean on validation episodes; a flat row means that the choice is mostly noise.
    figure_sensitivity:
      - Every method at every KL weight
      - Where two lines cross, the weight decides which method wins.
    table_sensitivity:
      - The KL sweep
      - The best mean over all methods is the weight to set, and the contrasts feed the KL column of the claims.
    figure_coverage:
      - Unseen goals, by how many were seen
      - A line that rises on the right panel generalises once training has covered enough goals.
    table_coverage:
      - The coverage ladder
      - Read success on the other goals only where the goals of training were learned.
  Geometry:
    figure_geometry:
      - Latent against test distance
      - A latent that matches the tests puts every pair on the line; a flat band has the IQD of chance.
    figure_dose_response:
      - More alignment, and what follows
      - If geometry helps, qp-stress rises to the right, above tr, which has the same information, and above the shuffled targets, which have none.
    table_dose_response:
      - Every dose
      - Compare qp-stress with tr at each one's best, since their coefficients have other scales.
    table_target_fit:
      - Each head's fit to its own target
      - A head has learned its target if it is near split-half, or well below the constant or prior guess.
    figure_association:
      - IQD against planning error
      - Points that rise to the right mean that more distorted models plan worse; the left panel mixes tasks, and the middle one does not.
    table_association:
      - The rank correlations
      - A positive rho is the paper's direction; the columns say which splits the error is taken over.
    figure_probe:
      - Alignment and a linear probe, against control
      - Each point is a model. A measure predicts control if its points rise to the right.
    table_probe:
      - What each adds to the other
      - Alignment says something that the probe does not if its rho given the probe excludes 0.
  Memory:
    figure_memory:
      - The cue in imagination
      - A model forgets if goal recovery falls towards the constant guess as it imagines more steps.
    table_memory:
      - Memory by depth
      - The last row is the paired change from the first step to the last.
    table_memory_sensitivity:
      - Memory at every KL weight
      - If the change has another sign at another weight, forgetting depends on that weight.
    figure_memory_suite:
      - The cue in imagination, in every domain with one
      - Read each row as GridWorld's above.
    table_memory_suite:
      - Memory by depth, in every domain with a cue
      - The last row of each is the paired change from the first step to the last.
  Controls:
    figure_controls:
      - Each control beside its method
      - A hollow mark far from the filled one of its colour shows that the changed part mattered.
    table_controls:
      - The controls
      - A contrast is the first condition minus the second, and alignment shows whether a control moved the latent at all.
    table_aligned_controls:
      - The controls of qp-stress
      - A control that loses alignment and success together shows that the targets' content mattered.
    table_encoders:
      - A convolutional encoder
      - A contrast near 0 means that the visual results do not hang on the dense encoder.
    table_architecture:
      - The decoder-free model
      - The paper's order is tdmpc-qp, then tdmpc-rnc, then tdmpc-value; qp is the usual model, for reference.
    table_alternatives:
      - Other ways to align the latent
      - A positive contrast of success means that the alternative beats QP.
    table_spurious:
      - The spurious coordinates
      - They are a fair control if they follow the tag and not the optimal values.
  The tests:
    figure_calibration:
      - Value gaps against test distance
      - Pairs in the shaded corner look alike to the tests, though their optimal values differ.
    table_calibration:
      - Slopes and miss rates
      - A low miss rate means that pairs which the tests call close are close in value too.
    table_control_tests:
      - The tests that see rewards
      - A miss rate counts only if it is far below the share of all pairs that differ, and rests on enough close pairs.
    table_better_tests:
      - Training on those tests
      - A positive contrast means that better tests gave a better model; IQD is still against the paper's.
    table_reliability:
      - Reliability of the metric
      - An r near 1 means that a second build gives the same distances, and the stress is an IQD that this latent size could reach.
    figure_test_selection:
      - Few selected tests against the hundred
      - A line below the black one misses less than the hand-made tests do.
    table_test_selection:
      - How many tests are enough
      - Selection helps only where it needs fewer tests than a random choice.
    table_histories:
      - The beliefs that training reaches
      - A belief with a small share of the histories gets little supervision, unless the sampler raises it.
    table_isolation:
      - Isolation of the shifts
      - Every count must be 0, or a held-out value has reached training.
  Explanations:
    table_xq:
      - Explanation quality in CartPole
      - A is the product of four scores from 0 to 1, so the lowest of them says what a predictor lacks.
    figure_xq:
      - The cost of a prediction
      - A line further down and left reaches the same precision sooner.
  Checks:
    figure_losses:
      - The terms of the loss
      - A term that still falls was stopped early; a loss is a mean over all steps, so a lower one need not plan better.
    table_losses:
      - The loss at the end
      - Compare a column within one domain; share clipped shows whether QP's scale was held at its clip.
    table_published:
      - Every published figure beside ours
      - These are figures alone, with no verdict.
    table_compute:
      - What the run cost
      - Hours are wall time, so they include any wait for a busy machine.

# Those that hold for every preset. docs/decisions.md has more.
departures:
  - The paper gives no layouts, so the six tasks are ours. All but CartPole have a cue that passes, a hold with the cue out of sight, and a final choice.
  - The paper gives no KL weight and no scale for its loss. All methods share ours, and a coefficient here need not mean what it does there.
  - The replay is offline and the same for all methods, and the value head is fitted to the replay's own returns. The paper describes neither.
  - Images pass through a dense encoder, with no bias towards translation, unless a condition names rssm-conv. The paper names no encoder.
  - A rollout that sees nothing counts evenly for all outcomes, and all histories of a build share their random numbers.
  - CartPole's velocities are noisy, so that one step does not reveal the mass. Its Monte Carlo oracle stops after a fixed number of iterations.
  - The delay split, curve areas, the reference policies, the coverage ladder, the graded shifts, Ring, the dose response, the KL sweep, test selection and XQ are additions.
