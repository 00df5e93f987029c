name: admitlint
description: Lint Kubernetes admission policy, and comment on what a pull request brings
inputs:
  command:
    description: "`review` comments on a pull request. `check` only reports."
    default: review
  args:
    description: Further arguments, separated by spaces or line breaks. No shell reads them, so quotes are not removed.
    default: ""
  token:
    description: The token for `review`. With one that may only read, findings become annotations and a job summary.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - name: Identify the sources
      id: sources
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        hash=$(find Cargo.toml Cargo.lock src rules -type f | LC_ALL=C sort | xargs cat | git hash-object --stdin)
        echo "hash=$hash" >>"$GITHUB_OUTPUT"
    - name: Restore the build
      id: cache
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/admitlint
        key: admitlint-${{ runner.os }}-${{ runner.arch }}-${{ steps.sources.outputs.hash }}
    # In the action's own folder, so that no Cargo or rustup setting of the checked repository has a say.
    - name: Build admitlint
      if: steps.cache.outputs.cache-hit != 'true'
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        toolchain=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
        rustup toolchain install --profile minimal --no-self-update "$toolchain"
        cargo "+$toolchain" install --locked --force --path . --root "$RUNNER_TEMP/admitlint"
    # Saved now, because findings fail the job and a failed job saves no cache at its end.
    - name: Save the build
      if: steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/admitlint
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - name: Run admitlint
      shell: bash
      env:
        ADMITLINT_COMMAND: ${{ inputs.command }}
        ADMITLINT_ARGUMENTS: ${{ inputs.args }}
        ADMITLINT_TOKEN: ${{ inputs.command == 'review' && inputs.token || '' }}
      run: |
        read -r -a arguments <<<"${ADMITLINT_ARGUMENTS//$'\n'/ }"
        "$RUNNER_TEMP/admitlint/bin/admitlint" "$ADMITLINT_COMMAND" "${arguments[@]}"
