// The Map page's player. The displayed frame is the query parameter `frame`, so a link reopens it.
window.dash_clientside ??= {};

window.dash_clientside.player = (() => {
  function showFrame(frame) {
    dash_clientside.urlState.updateParams({ frame }, { replace: true });
  }

  return {
    togglePlayback(clickCount, isHidden, isPaused, labels) {
      const isClicked = clickCount > 0 && dash_clientside.callback_context.triggered_id === "play";
      const isPlaying = !isHidden && (isClicked ? isPaused : !isPaused);
      const [playLabel, pauseLabel] = labels.split("|");
      return [!isPlaying, isPlaying ? pauseLabel : playLabel];
    },

    // Skips a tick while the requested frame has not been drawn, so that a slow server still shows every frame.
    advanceFrame(tickCount, { frames, index }) {
      const requestedFrame = new URLSearchParams(location.search).get("frame");
      const drawnFrame = document.getElementById("after-map").dataset.frame;
      if (frames.includes(requestedFrame) && requestedFrame !== drawnFrame) return;
      showFrame(frames[(index + 1) % frames.length]);
    },

    seekFrame(sliderIndex, playerState) {
      if (playerState && sliderIndex !== playerState.index) showFrame(playerState.frames[sliderIndex]);
    },
  };
})();
