# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Converts TextureObjectOptions to a CUDA_TEXTURE_DESC."""

from libc.string cimport memset

from cuda.core.texture._options import ADDRESS_MODES, FILTER_MODES, encode_address_modes, to_enum
from cuda.core.typing import FilterModeType, ReadModeType


cdef int fill_texture_desc(object options, bint is_integer, cy.CUDA_TEXTURE_DESC* texture_desc) except -1:
    cdef int index
    memset(texture_desc, 0, sizeof(texture_desc[0]))
    mode = options.address_mode
    code = (<dict>ADDRESS_MODES).get(mode) if isinstance(mode, str) else None
    for index, code in enumerate(encode_address_modes(mode) if code is None else (code, code, code)):
        texture_desc.addressMode[index] = <cy.CUaddress_mode><int>code
    texture_desc.filterMode = encode_filter_mode(options.filter_mode, "filter_mode")
    texture_desc.mipmapFilterMode = encode_filter_mode(options.mipmap_filter_mode, "mipmap_filter_mode")
    if is_integer and to_enum(ReadModeType, options.read_mode, "read_mode") is ReadModeType.ELEMENT_TYPE:
        texture_desc.flags |= cy.CU_TRSF_READ_AS_INTEGER
    if options.normalized_coords:
        texture_desc.flags |= cy.CU_TRSF_NORMALIZED_COORDINATES
    if options.srgb:
        texture_desc.flags |= cy.CU_TRSF_SRGB
    if options.disable_trilinear_optimization:
        texture_desc.flags |= cy.CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION
    if options.seamless_cubemap:
        texture_desc.flags |= cy.CU_TRSF_SEAMLESS_CUBEMAP
    cdef int anisotropy = options.max_anisotropy
    if anisotropy < 0:
        raise ValueError(f"max_anisotropy must be >= 0, not {anisotropy}")
    texture_desc.maxAnisotropy, texture_desc.mipmapLevelBias = anisotropy, options.mipmap_level_bias
    texture_desc.minMipmapLevelClamp = options.min_mipmap_level_clamp
    texture_desc.maxMipmapLevelClamp = options.max_mipmap_level_clamp
    if options.border_color is not None:
        if len(options.border_color) != 4:
            raise ValueError(f"border_color must have 4 channels, not {len(options.border_color)}")
        for index in range(4):
            texture_desc.borderColor[index] = options.border_color[index]
    return 0


cdef int check_unnormalized_address_modes(cy.CUDA_TEXTURE_DESC* texture_desc, int rank) except -1:
    """Reject "wrap" and "mirror", which the driver silently treats as "clamp" with unnormalized coordinates."""
    cdef int axis
    for axis in range(rank):
        if texture_desc.addressMode[axis] in (cy.CU_TR_ADDRESS_MODE_WRAP, cy.CU_TR_ADDRESS_MODE_MIRROR):
            mode = "wrap" if texture_desc.addressMode[axis] == cy.CU_TR_ADDRESS_MODE_WRAP else "mirror"
            raise ValueError(
                f'address_mode "{mode}" on axis {axis} requires normalized_coords=True. '
                'Unnormalized coordinates support only "clamp" and "border".'
            )
    return 0


cdef cy.CUfilter_mode encode_filter_mode(object mode, str parameter_name) except *:
    code = (<dict>FILTER_MODES).get(mode)
    if code is None:
        code = FILTER_MODES[to_enum(FilterModeType, mode, parameter_name)]
    return <cy.CUfilter_mode><int>code
